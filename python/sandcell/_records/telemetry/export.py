"""The command's own providers, set up as the standard `OTEL_*` variables say.

Nothing is exported unless an OTLP endpoint, `OTEL_TRACES_EXPORTER` or `OTEL_METRICS_EXPORTER` is
set. The protocol is `http/protobuf`; `grpc` needs `opentelemetry-exporter-otlp-proto-grpc`. The
service is `sandcell` unless `OTEL_SERVICE_NAME` says otherwise, and `TRACEPARENT` makes a caller's
span the parent. A command sends all that it has before it exits, which takes up to
`OTEL_EXPORTER_OTLP_TIMEOUT` for each signal if the receiver is down. A set-up that cannot work is
reported on stderr, and the command goes on.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sandcell._base import extras
from sandcell._native import VERSION
from sandcell._records.traces import is_set_up


@contextmanager
def exporting(note: Callable[[str], None]) -> Iterator[None]:
    """All is sent by the end of the block. A fault here is noted, and stops no command."""
    with ExitStack() as stack:
        traces, metrics = _exporters("TRACES"), _exporters("METRICS")
        if (traces or metrics) and _setting("SDK_DISABLED") != "true":
            try:
                with extras.needed("otel"):
                    _set_up(stack, traces, metrics)
            except Exception as error:
                note(f"cannot export to OpenTelemetry: {error}")
        yield


def _setting(name: str) -> str:
    return os.environ.get(f"OTEL_{name}", "").strip().lower()


def _exporters(signal: str) -> list[str]:
    """The standard default is OTLP to this machine, which a command must not try unasked."""
    endpoint = _setting("EXPORTER_OTLP_ENDPOINT") or _setting(f"EXPORTER_OTLP_{signal}_ENDPOINT")
    names = _setting(f"{signal}_EXPORTER") or ("otlp" if endpoint else "none")
    return [name for it in names.split(",") if (name := it.strip()) not in ("", "none")]


def _set_up(stack: ExitStack, traces: list[str], metrics: list[str]) -> None:
    from opentelemetry import context, propagate, trace
    from opentelemetry.metrics import set_meter_provider
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # A wrapper such as `opentelemetry-instrument` has read the same variables.
    if is_set_up():
        return
    for_spans = [_exporter("TRACES", name) for name in traces]
    for_metrics = [_exporter("METRICS", name) for name in metrics]
    resource = Resource.create({"service.name": "sandcell", "service.version": VERSION})
    resource = resource.merge(OTELResourceDetector().detect())
    if traces:
        tracers = TracerProvider(resource=resource, shutdown_on_exit=False)
        stack.callback(tracers.shutdown)
        for exporter in for_spans:
            tracers.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(tracers)
        caller = {name: os.environ.get(name.upper(), "") for name in ("traceparent", "tracestate")}
        stack.callback(context.detach, context.attach(propagate.extract(caller)))
    if metrics:
        readers = [PeriodicExportingMetricReader(exporter) for exporter in for_metrics]
        meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        stack.callback(meters.shutdown)
        set_meter_provider(meters)


def _exporter(signal: str, name: str) -> Any:
    from importlib.metadata import entry_points

    protocol = _setting(f"EXPORTER_OTLP_{signal}_PROTOCOL") or _setting("EXPORTER_OTLP_PROTOCOL")
    if name == "otlp":
        if protocol not in ("", "http/protobuf", "grpc"):
            raise ValueError(f"the protocol must be http/protobuf or grpc, not {protocol!r}")
        name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    for entry in entry_points(group=f"opentelemetry_{signal.lower()}_exporter", name=name):
        # Standard output carries the command's data, or a protocol.
        return entry.load()(out=sys.stderr) if name == "console" else entry.load()()
    if name == "otlp_proto_http":
        raise ImportError("the OTLP exporter is not installed")
    package = f"opentelemetry-exporter-{name.replace('_', '-')}"
    raise ValueError(f"there is no exporter {name!r}; check the name, or pip install {package}")
