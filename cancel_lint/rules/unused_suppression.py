"""A `noqa` comment names an enabled rule that does not fire on its line.

The fault was mended or the code has moved, and the comment can now only hide the next fault on that
line. Other tools' codes, rules that are turned off and a bare `noqa` are left alone.

The fix is safe. It removes the unused codes and keeps the rest of the comment.

## Bad

```python
import asyncio


async def poll(queue):
    try:
        await queue.get()
    except asyncio.CancelledError:  # noqa: CAN201
        raise
```

## Good

```python
import asyncio


async def poll(queue):
    try:
        await queue.get()
    except asyncio.CancelledError:
        raise
```
"""
