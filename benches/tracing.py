"""Times short runs with no OpenTelemetry, with its API alone, and with the SDK.

Each row gives a run's median time with tracing skipped, and what tracing adds, in shuffled order.
With no provider that is lost in the noise, so the hooks that a run calls are also timed alone.

Usage: python benches/tracing.py [--rounds N]
"""

import argparse
import random
import statistics
import time
import timeit

import sandcell
from sandcell._core import driver
from sandcell._core.driver import UNTRACED, trace_run

SCRIPTS = {"1 + 1": "1 + 1", "40 calls": "for _ in range(40): ping()"}


def measure(label: str, session: sandcell.Session, rounds: int) -> None:
    cells = []
    for name, code in SCRIPTS.items():
        times = {False: [], True: []}
        for traced in random.sample([False, True] * rounds, 2 * rounds):
            driver.trace_run = trace_run if traced else lambda *_: UNTRACED
            start = time.perf_counter()
            session.run(code)
            times[traced].append(time.perf_counter() - start)
        without, with_it = (statistics.median(it) * 1e6 for it in times.values())
        cells.append(f"{name}: {without:7.1f} µs {with_it - without:+7.1f}")
    print(f"{label:<18}", *cells, sep="   ")


def measure_hooks() -> None:
    def hooks() -> None:
        with trace_run("", None, [], None) as trace:
            trace.calls(print)
            trace.ended(None)

    least = min(timeit.repeat(hooks, number=1000, repeat=200)) * 1000
    print(f"{'':<18}   the hooks alone: {least:.2f} µs a run")


def main(rounds: int) -> None:
    with sandcell.Pool() as pool, pool.session(tools={"ping": lambda: None}) as session:
        measure("not imported", session, rounds)
        measure_hooks()

        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider

        measure("no provider", session, rounds)
        measure_hooks()

        trace.set_tracer_provider(TracerProvider())
        metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
        measure("SDK, no exporter", session, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2000)
    main(parser.parse_args().rounds)
