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
        self, work: Callable[[Sequence[Item]], Sequence[Result]], *, patience: float, largest: int
    ) -> None:
        self._work, self._patience, self._largest = work, patience, largest
        self._pool = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def between_batches(self, task: Callable[[], object]) -> None:
        """Runs `task` so that it never overlaps with a batch."""
        await asyncio.wrap_future(self._pool.submit(task))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(self._patience)
            wanted = [pair for pair in self._waiting if not pair[1].cancelled()]
            batch, self._waiting = wanted[: self._largest], wanted[self._largest :]
            if not batch:
                continue
            working = asyncio.wrap_future(self._pool.submit(self._work, [one for one, _ in batch]))
            await asyncio.wait([working])
            for place, (_, future) in enumerate(batch):
                if future.cancelled():
                    continue
                if error := working.exception():
                    future.set_exception(error)
                else:
                    future.set_result(working.result()[place])
