"""What libraries call things, and what those do. Names are as `External` spells them."""

RUNTIME = "cancel_lint.runtime"
LOOP = "asyncio.AbstractEventLoop()"


def each(template: str, *parts: str) -> frozenset[str]:
    """The template with each `{}` filled by every one of the matching space-separated words."""
    names = [template]
    for words in parts:
        names = [name.replace("{}", word, 1) for name in names for word in words.split()]
    return frozenset(names)


# Other routes to the same thing.
SYNONYMS = {
    **dict.fromkeys(
        each(
            "asyncio.{}",
            "tasks exceptions events locks queues taskgroups timeouts threads futures streams runners"
            " base_events",
        ),
        "asyncio",
    ),
    **dict.fromkeys(each("concurrent.futures.{}", "thread process _base"), "concurrent.futures"),
    **dict.fromkeys(
        each("asyncio.{}()", "get_event_loop get_running_loop new_event_loop BaseEventLoop SelectorEventLoop")
        | each("asyncio.{}().get_loop()", "Task Future Runner current_task")
        | each("asyncio.get_event_loop_policy().{}()", "get_event_loop new_event_loop")
        | each("uvloop.{}()", "new_event_loop Loop")
        | each("tornado.ioloop.IOLoop{}.asyncio_loop", "() .current()"),
        LOOP,
    ),
    **dict.fromkeys(
        each("asyncio.{}()", "create_task ensure_future TaskGroup().create_task")
        | {f"{LOOP}.create_task()", f"{RUNTIME}.Group().create_task()"},
        "asyncio.Task()",
    ),
    **dict.fromkeys(
        each("concurrent.futures.{}().submit()", "Executor ThreadPoolExecutor ProcessPoolExecutor")
        | {"asyncio.run_coroutine_threadsafe()"},
        "concurrent.futures.Future()",
    ),
    **dict.fromkeys(
        each(RUNTIME + ".{}().token", "Scope Shield Group") | {f"{RUNTIME}.current_token()"},
        f"{RUNTIME}.Token()",
    ),
    **dict.fromkeys(
        each("asyncio.{}()", "create_subprocess_exec create_subprocess_shell"), "asyncio.subprocess.Process()"
    ),
    **dict.fromkeys(each("contextvars.{}()", "copy_context Context().copy"), "contextvars.Context()"),
    f"{LOOP}.create_future()": "asyncio.Future()",
    "anyio.create_task_group()": "anyio.abc.TaskGroup()",
    "trio.open_nursery()": "trio.Nursery()",
    "multiprocessing.dummy.Pool": "multiprocessing.pool.ThreadPool",
    "autogen_core.base": "autogen_core",
    "autogen_core._cancellation_token": "autogen_core",
    "typing_extensions": "typing",
    "collections.abc": "typing",
    "taskgroup": "asyncio",
    "structlog.stdlib": "structlog",
    "structlog.getLogger": "structlog.get_logger",
    "flask.globals": "flask",
    "builtins.open()": "io.IOBase()",
}

SPAWNS = each("asyncio.{}", "create_task ensure_future run_coroutine_threadsafe Task") | {
    f"{LOOP}.create_task"
}

GROUPS = frozenset({"asyncio.TaskGroup()", "anyio.abc.TaskGroup()", "trio.Nursery()", f"{RUNTIME}.Group()"})
# Each takes its limit as the first argument.
TIMEOUTS = (
    each("{}.{}()", "asyncio async_timeout", "timeout timeout_at")
    | each("{}.{}()", "anyio trio", "move_on_after move_on_at fail_after fail_at")
    | {"asyncio.Timeout()"}
)
RUNTIME_SCOPES = each(RUNTIME + ".{}()", "Scope Shield Group")
SHIELD = f"{RUNTIME}.Shield()"
CANCEL_SCOPES = GROUPS | TIMEOUTS | RUNTIME_SCOPES | each("{}.CancelScope()", "anyio trio")

CANCELLATIONS = frozenset({"asyncio.CancelledError", "trio.Cancelled", "anyio.get_cancelled_exc_class()"})
CONTEXT_MANAGER_DECORATORS = each("contextlib.{}", "contextmanager asynccontextmanager")
PARTIAL = "functools.partial"
LOG_METHODS = each("{}", "debug info warning warn error exception critical log trace success")
LOCKS = each("{}.{}()", "asyncio anyio trio threading", "Lock Condition Semaphore BoundedSemaphore") | each(
    "{}.{}()", "anyio trio", "CapacityLimiter StrictFIFOLock"
)
# With the position of the callable.
THREAD_CALLS = {
    "asyncio.to_thread": 0,
    "anyio.to_thread.run_sync": 0,
    "trio.to_thread.run_sync": 0,
    f"{LOOP}.run_in_executor": 1,
}


CHECKPOINTS = each("{}.lowlevel.{}", "anyio trio", "checkpoint checkpoint_if_cancelled")
