"""The ambient context that libraries keep, and the calls that read or set it."""

import libcst as cst

from cancel_lint.analysis.code.library import LOG_METHODS, RUNTIME, each
from cancel_lint.analysis.code.names import is_external
from cancel_lint.analysis.code.program import Frame
from cancel_lint.analysis.code.syntax import (
    last_name,
    receiver_of,
)

_OTEL = "the OpenTelemetry context"
_STRUCTLOG = "structlog's bound context"
_LOGURU = "loguru's bound context"
_CURRENT_TOKEN = "`current_token()`"
_OTEL_READS = each("{}", "start_span start_as_current_span get_current_span get_baggage get_current inject")
FLASK = {
    **dict.fromkeys(("request", "session"), "Flask's request context"),
    **dict.fromkeys(
        ("g", "current_app", "url_for", "render_template", "jsonify"), "Flask's application context"
    ),
}
# The calls by which a worker sets up each library's context for itself.
SETTERS: dict[str, tuple[str, ...]] = {
    "app_context": (FLASK["g"],),
    **dict.fromkeys(
        ("request_context", "test_request_context", "copy_current_request_context"), tuple(FLASK.values())
    ),
    **dict.fromkeys(("attach", "use_span"), (_OTEL,)),
    **dict.fromkeys(("bind_contextvars", "bound_contextvars"), (_STRUCTLOG,)),
    "contextualize": (_LOGURU,),
    **dict.fromkeys(("Scope", "Shield", "Group"), (_CURRENT_TOKEN,)),
}


def context_read_by(name: str, frame: Frame) -> str | None:
    """The context that using a library's function or object reads, if the project fills it."""
    library, *path = name.replace("()", "").split(".")
    match library, path:
        case "flask", [first, *_]:
            return FLASK.get(first)
        case "opentelemetry", [*_, last] if last in _OTEL_READS:
            return None if _is_used(frame, "ThreadingInstrumentor") else _OTEL
        case "structlog", [*_, last] if last in (*LOG_METHODS, "msg", "get_contextvars"):
            is_bound = _is_used(frame, "bind_contextvars") or _is_used(frame, "bound_contextvars")
            return _STRUCTLOG if is_bound else None
        case "loguru", [*_, last] if last in LOG_METHODS:
            return _LOGURU if _is_used(frame, "contextualize") else None
    return _CURRENT_TOKEN if name == f"{RUNTIME}.current_token" else None


def contexts_set_by(call: cst.Call, frame: Frame, *, is_in_worker: bool) -> tuple[str, ...]:
    name = last_name(call.func)
    if name not in SETTERS:
        return ()
    # `attach(get_current())` and `current_app.app_context()` need the very context that they should set up.
    attaches_its_own = name == "attach" and is_in_worker and "get_current" in frame.scope.calls
    return (
        ()
        if attaches_its_own or is_external(receiver_of(call), frame, ["flask.current_app"])
        else SETTERS[name]
    )


def _is_used(frame: Frame, word: str) -> bool:
    return word in frame.outline.text or bool(frame.layout.files_mentioning(word))
