"""Shifts on django-q2. A worker takes one queue task at a time, so the task is a whole shift."""

import gc
import logging
import os
import signal
import time
from ctypes import c_bool, c_double
from multiprocessing import Event
from multiprocessing.sharedctypes import RawValue
from typing import Any
from uuid import uuid4

import uvloop
from django_q.brokers import Broker
from django_q.cluster import Sentinel
from django_q.tasks import async_task

from orchestration import workflows
from orchestration.engine.shifts import Shift
from tenants import database

log = logging.getLogger(__name__)
STALL_SECONDS = 5

# Shared by the cluster's forked processes, with no lock that a killed one could keep.
_stopping = RawValue(c_bool, False)
_last_shift_began = RawValue(c_double, 0)


def work_a_shift() -> None:
    _last_shift_began.value = time.monotonic()
    sentinel = os.getppid()
    try:
        if not _stopping.value:
            uvloop.run(Shift(lambda: _stopping.value or os.getppid() != sentinel).work())
    except database.OUTAGES as error:
        log.warning("Waiting for the database: %s", error)
        time.sleep(1)
    if os.getppid() != sentinel:  # nobody is left to stop the cluster's other processes
        os.killpg(0, signal.SIGKILL)


class ShiftBroker(Broker):
    """Always has one more shift, for this cluster alone. The cluster's own small queue blocks until one is wanted."""

    def enqueue(self, task: str) -> None:
        self._next = task

    def dequeue(self) -> list[tuple[None, str]]:
        async_task(f"{__name__}.work_a_shift", broker=self, timeout=-1, save=False)
        return [(None, self._next)]

    def set_stat(self, key: str, value: str, timeout: int) -> None:
        """Nobody reads them: a shift's lease is its sign of life."""


class Guard(Sentinel):
    _worker_died_at = 0.0

    def reincarnate(self, process: Any) -> None:
        if process in self.pool:
            self._worker_died_at = time.monotonic()
        super().reincarnate(process)

    def status(self) -> str:
        """Called on every round of the guard, and while it stops."""
        # A worker killed while reading the queue keeps its lock for good. Stopping makes the supervisor start afresh.
        if _last_shift_began.value < self._worker_died_at < time.monotonic() - STALL_SECONDS:
            log.error("A replaced worker got no shift, so this cluster restarts.")
            os.killpg(0, signal.SIGKILL)
        if _stopping.value:
            self.stop_event.set()
        return super().status()


def run() -> None:
    """Run a cluster in this process, which must lead its process group, until SIGTERM."""
    for name in workflows.paths:
        workflows.load(name)
    gc.freeze()  # what is loaded by now lives for ever: spare each worker from scanning it, and from copying it
    guard = Guard(Event(), Event(), uuid4(), start=False)
    signal.signal(signal.SIGTERM, lambda *_: setattr(_stopping, "value", True))
    guard.start()
