"""Metrics and span events for OpenTelemetry. Needs the `otel` extra; nothing else imports this module."""

from __future__ import annotations

from collections.abc import Callable

try:
    from opentelemetry import metrics, trace
except ModuleNotFoundError as error:
    error.add_note("cancel_lint.runtime.otel needs the otel extra, which installs opentelemetry-api")
    raise

from cancel_lint import __version__
from cancel_lint.runtime.events import Event, EventKind, Observation, describe_reason, observers
from cancel_lint.runtime.reasons import Reason
from cancel_lint.runtime.reports import settling, stats

__all__ = ["instrument"]

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

_COUNTERS = {
    EventKind.CLEANUP_TIMED_OUT: ("cleanup_timeouts", "Cleanup steps abandoned at their timeout"),
    EventKind.CLEANUP_FAILED: ("cleanup_failures", "Cleanup steps that raised or were cancelled"),
    EventKind.REDELIVERED: ("redeliveries", "Cancellations delivered again after a grace period"),
    EventKind.SWALLOWED: ("swallowed", "Scopes and children that ended normally after a delivery"),
}

# Each of these happens in the task concerned, so the current span is that task's.
_SPAN_EVENTS = {
    EventKind.SWALLOWED,
    EventKind.CLEANUP_FAILED,
    EventKind.CLEANUP_TIMED_OUT,
    EventKind.ABANDONED,
}


def instrument(meter_provider: metrics.MeterProvider | None = None) -> Observation:
    """Export the runtime's measurements until the result is closed. Call it once for each provider."""
    return _Exporter(metrics.get_meter("cancel_lint.runtime", __version__, meter_provider))


class _Exporter(Observation):
    def __init__(self, meter: metrics.Meter) -> None:
        self._settling = meter.create_histogram(
            "cancel_lint.settling.duration",
            unit="s",
            description="Time from a cancellation to the exit of the scope where it began",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._counters = {
            kind: meter.create_counter(f"cancel_lint.{name}", description=description)
            for kind, (name, description) in _COUNTERS.items()
        }
        meter.create_observable_gauge(
            "cancel_lint.abandoned",
            [_gauge(lambda: stats()["abandoned"])],
            description="Abandoned work that is still running",
        )
        meter.create_observable_gauge(
            "cancel_lint.survivors",
            [_gauge(lambda: settling().survivors)],
            description="Tasks and threads alive after their root has settled",
        )
        super().__init__(self._export)

    def _export(self, event: Event) -> None:
        is_settled_root = event.kind is EventKind.SETTLED and event.is_root
        if is_settled_root and event.elapsed is not None:
            # Users' reasons and names may be unbounded in number, so they go on spans only.
            reason = event.reason.name if isinstance(event.reason, Reason) else "OTHER"
            self._settling.record(event.elapsed, {"cancel_lint.reason": reason})
        if counter := self._counters.get(event.kind):
            counter.add(1)
        if (is_settled_root or event.kind in _SPAN_EVENTS) and trace.get_current_span().is_recording():
            trace.get_current_span().add_event(f"cancel_lint.{event.kind}", _attributes_of(event))


def _gauge(read: Callable[[], int]) -> metrics.CallbackT:
    def callback(_: metrics.CallbackOptions) -> list[metrics.Observation]:
        # A provider keeps the first callback for good, so it speaks for whichever exporter is open now.
        is_open = any(isinstance(observation, _Exporter) for observation in list(observers))
        return [metrics.Observation(read())] if is_open else []

    return callback


def _attributes_of(event: Event) -> dict[str, str | float]:
    attributes: dict[str, str | float] = {"cancel_lint.scope": event.node.path()}
    if event.elapsed is not None:
        attributes["cancel_lint.reason"] = describe_reason(event.reason)
        attributes["cancel_lint.elapsed"] = event.elapsed
    if event.location is not None:
        attributes["cancel_lint.location"] = str(event.location)
    return attributes
