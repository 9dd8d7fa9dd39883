"""Measure how far a fast writer gets past the memory and disk limits before it is stopped.

Each script reports every MiB as it goes, and gives up by itself at 2 GiB.
"""

import argparse
import statistics

import sandcell

LIMIT_MIB = 256

LOOP = """
import os
block, kept = b"x" * (1 << 20), []
for n in range(2048):
    {step}
    os.write(1, b".")
"""

# The limit, and a step that takes one more MiB.
WRITERS = {
    "memory": ("memory", "kept.append(bytearray(block))"),
    "disk, 1 MiB files": ("disk", "open(f'{n}', 'wb', buffering=0).write(block)"),
    "disk, among 50,000 files": ("disk", "open(f'{n}', 'wb', buffering=0).write(block)"),
}
CLUTTER = "for n in range(50_000): open(f'empty-{n}', 'w').close()"


def overshoot(pool, name):
    limit, step = WRITERS[name]
    policy = sandcell.Policy(limits=sandcell.Limits(**{limit: LIMIT_MIB << 20}))
    with pool.session(policy=policy) as session:
        if "among" in name:
            session.run(CLUTTER)
        result = session.run(LOOP.format(step=step), raise_on_error=False)
    if getattr(result.error, "limit", None) != limit:
        raise SystemExit(f"{name} was not stopped at its limit:\n{result.text}")
    return max(0, len(result.stdout) - LIMIT_MIB)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
    print(f"MiB past a limit of {LIMIT_MIB} MiB, over {runs} runs")
    print(f"{'':38}{'median':>8}{'most':>8}")
    for isolation in ["namespaces", "landlock"]:
        with sandcell.Pool(isolation=isolation) as pool:
            for name in WRITERS:
                past = [overshoot(pool, name) for _ in range(runs)]
                print(f"{isolation:12}{name:26}{statistics.median(past):8.0f}{max(past):8}")


if __name__ == "__main__":
    main()
