"""Runs coroutines side by side, and jobs on other threads."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


async def first_of(*work: Awaitable[Any]) -> None:
    """Run until one ends, and cancel the others. Unlike a TaskGroup, this raises that one's exception unwrapped."""
    await _run_until(asyncio.FIRST_COMPLETED, work)


async def all_of(*work: Awaitable[Any]) -> None:
    """Run until all have ended. If one fails, cancel the others and raise its exception unwrapped."""
    await _run_until(asyncio.FIRST_EXCEPTION, work)


async def _run_until(condition: str, work: Sequence[Awaitable[Any]]) -> None:
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=condition)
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
