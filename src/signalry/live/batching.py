"""Batches the work of many requests into one call, on a separate thread."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Calls `work` with the items that arrived within `patience` seconds, or while it was busy."""

    def __init__(
        self,
        work: Callable[[Sequence[Item]], Sequence[Result | Exception]],
        *,
        patience: float,
        largest: int,
        threads: int = 1,
    ) -> None:
        self._work, self._patience, self._largest = work, patience, largest
        self._pool, self._threads = ThreadPoolExecutor(threads), threads
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: list[asyncio.Task[None]] = []

    async def __call__(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        self._draining = [task for task in self._draining if not task.done()]
        if len(self._draining) < self._threads:
            self._draining.append(asyncio.create_task(self._drain()))
        return await future

    async def between_batches(self, task: Callable[[], object]) -> None:
        """With one thread, runs `task` so that it never overlaps with a batch."""
        await asyncio.wrap_future(self._pool.submit(task))

    def close(self, *, wait: bool = True) -> None:
        self._pool.shutdown(wait, cancel_futures=True)

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._patience)
            wanted = [pair for pair in self._waiting if not pair[1].cancelled()]
            batch, self._waiting = wanted[: self._largest], wanted[self._largest :]
            if not batch:
                continue
            results: Sequence[Result | Exception]
            try:
                items = [item for item, _ in batch]
                results = await asyncio.wrap_future(self._pool.submit(self._work, items))
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
