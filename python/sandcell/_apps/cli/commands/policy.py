"""`sandcell policy`: review a policy file."""

import argparse

from sandcell._apps.cli import store_flag
from sandcell._apps.console import Console
from sandcell._base.policy import Policy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    show = actions.add_parser("show", help="print everything that the policy allows")
    show.add_argument("file", metavar="FILE", help="a policy, in TOML")
    show.add_argument("--budget", metavar="NAME", help="review it as used with this stored budget")
    store_flag.add_argument(show)


def main(options: argparse.Namespace, console: Console) -> int:
    policy, budget = Policy.load(options.file), None
    if options.budget is not None:
        budget = store_flag.existing(options).budget(options.budget)._native
    console.stdout.line(policy._native.review(budget))
    return 0
