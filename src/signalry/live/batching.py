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
    ) -> None:
        self._work, self._patience, self._largest = work, patience, largest
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def between_batches(self, task: Callable[[], object]) -> None:
        """Runs `task` on the same thread, so that it never overlaps with a batch."""
        await asyncio.wrap_future(self._thread.submit(task))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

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
                results = await asyncio.wrap_future(self._thread.submit(self._work, items))
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
