"""How async code reaches the database: on one thread, with whatever is ready grouped into one call.

However many clients wait, a process then uses one connection for them, and a query's cost is shared.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import InterfaceError, InternalError, OperationalError, close_old_connections, connection

# The database is down, locked or full: the same call may work later.
OUTAGES = (InterfaceError, InternalError, OperationalError)
GROUP_LIMIT = 64  # items from each caller in one call, which keeps every call short

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Thread:
    def __init__(self, name: str) -> None:
        self._executor = ThreadPoolExecutor(1, name)
        self._used_at = 0.0

    def call(
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> asyncio.Future[Result]:
        def connected() -> Result:
            if time.monotonic() - self._used_at > 0.2:
                close_old_connections()  # checks the connection, which the server may have dropped meanwhile
            try:
                return function(*args, **kwargs)
            except OUTAGES:
                connection.close()
                raise
            finally:
                self._used_at = time.monotonic()

        return asyncio.get_running_loop().run_in_executor(self._executor, connected)


shared = Thread("database")


async def patiently(function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
    """For a step's own reads and repeatable writes: an outage delays it, and does not fail it."""
    while True:
        try:
            return await shared.call(function, *args, **kwargs)
        except OUTAGES:
            await asyncio.sleep(1)


class Grouped(Generic[Item, Result]):
    """Turns a function of many items into an async function of one. An exception in a result's place is raised."""

    def __init__(
        self,
        handle: Callable[[list[Item]], Sequence[Result | Exception]],
        caller: Callable[[Item], Hashable] = lambda item: None,
    ) -> None:
        """Each `caller` has a queue of its own, so that nobody waits behind another's flood."""
        self._handle = handle
        self._caller = caller
        self._waiting: dict[Hashable, list[tuple[Item, asyncio.Future[Result]]]] = {}
        self._serving: asyncio.Task[None] | None = None

    async def __call__(self, item: Item) -> Result:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(self._caller(item), []).append((item, future))
        if self._serving is None or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return await future

    async def _serve(self) -> None:
        while self._waiting:
            group = []
            for caller in list(islice(self._waiting, GROUP_LIMIT)):
                queue = self._waiting.pop(caller)
                group += queue[:GROUP_LIMIT]
                if rest := queue[GROUP_LIMIT:]:
                    self._waiting[caller] = rest
            results: Sequence[Result | Exception]
            try:
                results = await shared.call(self._handle, [item for item, _ in group])
            except Exception as error:
                results = [error] * len(group)
            for (_, future), result in zip(group, results, strict=True):
                settle(future, result)


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
