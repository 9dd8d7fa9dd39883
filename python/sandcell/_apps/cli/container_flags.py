"""The options that put a command's cells in a container."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--image",
        metavar="NAME",
        help="run cells in a container of this image, through docker or podman "
        "(default: $SANDCELL_IMAGE)",
    )
    parser.add_argument(
        "--runtime", metavar="NAME", help="the container's runtime, such as runsc for gVisor"
    )
