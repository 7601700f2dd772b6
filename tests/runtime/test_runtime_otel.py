"""The OpenTelemetry extra, against the real SDK."""

import asyncio
import contextlib
from asyncio import CancelledError, sleep

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from runtime_harness import LONG, fail, on_virtual_time, soon

from cancel_lint.runtime import Scope, abandon_on_cancel, cleanup
from cancel_lint.runtime.otel import instrument


def new_provider():
    reader = InMemoryMetricReader()

    def collect():
        data = reader.get_metrics_data()
        scopes = data.resource_metrics[0].scope_metrics if data else []
        return {metric.name: metric.data.data_points for scope in scopes for metric in scope.metrics}

    return MeterProvider([reader], shutdown_on_exit=False), collect


async def settle_slowly(seconds, **options):
    with contextlib.suppress(TimeoutError), Scope(**options) as scope, Scope():
        try:
            if "timeout" not in options:
                scope.cancel("customer 42 left")
            await sleep(LONG)
        finally:
            await sleep(seconds)


@on_virtual_time
async def test_settling_is_a_histogram_by_built_in_reason():
    provider, collect = new_provider()
    with instrument(provider):
        await settle_slowly(2)
        await settle_slowly(3)
        await settle_slowly(0.25, timeout=1)
    await settle_slowly(4)
    points = collect()["cancel_lint.settling.duration"]
    assert {point.attributes["cancel_lint.reason"]: (point.count, point.sum) for point in points} == {
        "OTHER": (2, 5),
        "DEADLINE": (1, 0.25),
    }
    assert 0.001 in points[0].explicit_bounds


@on_virtual_time
async def test_counters_and_gauges():
    provider, collect = new_provider()
    with instrument(provider):
        with Scope(grace=1) as scope:
            await cleanup(sleep(LONG), timeout=1)
            with contextlib.suppress(OSError):
                await cleanup(fail(OSError()), timeout=1)
            soon(scope.cancel)
            for work in (abandon_on_cancel(sleep(10), scope.token, why="legacy"), sleep(LONG)):
                with contextlib.suppress(CancelledError):
                    await work
        values = {name: points[0].value for name, points in collect().items() if "duration" not in name}
    names = ("cleanup_timeouts", "cleanup_failures", "redeliveries", "swallowed", "abandoned", "survivors")
    assert values == {f"cancel_lint.{name}": 1 for name in names}
    assert "cancel_lint.abandoned" not in collect()
    with instrument(provider):
        await sleep(LONG)
        assert collect()["cancel_lint.abandoned"][0].value == 0


@on_virtual_time
async def test_each_requests_span_gets_its_own_events():
    exporter, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(exporter))

    async def request(name, seconds):
        with tracers.get_tracer(__name__).start_as_current_span(name):
            await settle_slowly(seconds, name=name)

    with instrument(new_provider()[0]):
        await asyncio.gather(request("quick", 1), request("slow", 2))
    for span, seconds in zip(exporter.get_finished_spans(), (1, 2), strict=True):
        (event,) = span.events
        assert event.name == "cancel_lint.settled"
        assert event.attributes["cancel_lint.scope"].endswith(f"scope {span.name}")
        assert event.attributes["cancel_lint.reason"] == "customer 42 left"
        assert event.attributes["cancel_lint.elapsed"] == seconds
