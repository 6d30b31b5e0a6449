"""Waking the other processes of one machine, where there is no Redis. Each listener has a named pipe."""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from errno import ENXIO
from uuid import uuid4

from django.conf import settings

FOLDER = settings.HOME / "pipes"


def poke(group: str) -> None:
    """Never blocks or fails. A pipe that is full has a wake-up in it already."""
    with suppress(OSError):
        for entry in os.scandir(FOLDER):
            if entry.name.startswith(f"{group}."):
                _write(entry.path)


def _write(path: str) -> None:
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == ENXIO:  # its listener was killed
            (FOLDER / path).unlink(missing_ok=True)
        return
    with suppress(OSError):
        os.write(pipe, b".")
    os.close(pipe)


@contextmanager
def listening(group: str, on_poke: Callable[[], None]) -> Iterator[None]:
    def hear() -> None:
        os.read(pipe, 2**16)
        on_poke()

    FOLDER.mkdir(exist_ok=True)
    os.mkfifo(draft := FOLDER / uuid4().hex)
    pipe = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
    path = draft.rename(FOLDER / f"{group}.{draft.name}")  # only now, or it could be taken for a dead one's
    loop = asyncio.get_running_loop()
    loop.add_reader(pipe, hear)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        loop.remove_reader(pipe)
        os.close(pipe)
