"""Why do an agent's scripts fail? A script reads the store's export of 400 failed runs.

The runs are real: this makes a model's usual mistakes, and records them in a store of its own.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import sandcell

SCRIPT = Path(__file__).with_name("script.py").read_text()

MISTAKES = {
    "get_order({n})['amount']": 150,
    "get_order({n})['total'] + ' EUR'": 70,
    "get_order(order={n})": 30,
    "get_orders({n})": 60,
    "get_order({n}).total": 40,
    "import order_sdk": 25,
    "delete_order({n})": 15,
    "for n in range({n}):\nprint(n)": 10,
}


def get_order(id: int) -> dict:
    return {"id": id, "total": id * 3}


def delete_order(id: int) -> None:
    """The policy denies this."""


def record_runs(store: Path) -> None:
    codes = [code for code, times in MISTAKES.items() for _ in range(times)]
    codes += ["get_order({n})['total']"] * 100
    random.Random(0).shuffle(codes)
    policy = sandcell.Policy(rules={"delete_order": "deny"})
    with (
        sandcell.Pool(store=store) as pool,
        pool.session(tools=[get_order, delete_order], policy=policy) as session,
    ):
        for n, code in enumerate(codes):
            session.run(code.format(n=n), raise_on_error=False)


def main(out: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store, export = Path(folder, "runs.db"), Path(folder, "export")
        record_runs(store)
        command = ["runs", "--store", store, "--verdict", "failed", "--export", export]
        subprocess.run([sys.executable, "-m", "sandcell", *command], check=True)
        result = sandcell.run(SCRIPT, policy=sandcell.Policy(mounts={"export": export}))

    print(result.stdout)
    result.save(out)
    print(f"Saved failures.csv in {out}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default="out/failures", help="folder for the results")
    main(parser.parse_args().out)
