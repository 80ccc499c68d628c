"""Running coroutines side by side."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def first_of(*work: Awaitable[Any]) -> None:
    """Run until one ends, and cancel the others. Unlike a TaskGroup, this raises that one's exception unwrapped."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def in_thread(job: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a cancelled caller waits for the job, so that nothing works on behind its back."""
    future = asyncio.get_running_loop().run_in_executor(None, job)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise
