"""Running a suite against one mutant after another, as briefly as gives the right answer."""

import signal
import time
from collections.abc import Sequence
from functools import partial

from . import channel, children, python_hooks, python_session, python_source
from .python_coverage import Measured
from .python_mutants import Mutant

Names = frozenset[str] | None  # None is every test


class Trials:
    def __init__(self, files: Sequence[str], names: Sequence[str], measured: Measured) -> None:
        self.files, self.names, self.measured = files, frozenset(names), measured
        self.seconds: float | None = None
        self.processor_seconds = 0.0
        self._passes_alone: dict[Names, bool] = {}

    def calibrate(self) -> bool:
        """Whether the tests pass again with nothing changed, which also shows how long they may take."""
        began = time.monotonic()
        passed, processor_seconds = self._run(None, None)
        # An endless loop is told by processor time, which a busy machine does not stretch. The clock is for deadlocks.
        self.processor_seconds = 4 * processor_seconds + 0.2
        self.seconds = 5 * (time.monotonic() - began) + 2
        return passed

    def reaches(self, mutant: Mutant) -> bool:
        return self._reaching(mutant) != frozenset()

    def kills(self, mutant: Mutant) -> bool:
        """The tests that reach it go first. Tests can lean on each other, so a doubtful answer is put to them all."""
        if not self.reaches(mutant):
            return False
        if (names := self._reaching(mutant)) and not self._run(names, mutant)[0]:
            if names not in self._passes_alone:
                self._passes_alone[names] = self._run(names, None)[0]
            if self._passes_alone[names]:
                return True
        return not self._run(None, mutant)[0]

    def _reaching(self, mutant: Mutant) -> Names:
        lines = self.measured.contexts[mutant.file]
        contexts = lines.get(mutant.line) or lines.get(mutant.statement_line, [])
        in_function = any(mutant.line in body for body in python_source.bodies(mutant.file))
        # What an import, a fixture or a server computes can matter to any test.
        if contexts and not (in_function and all(context.startswith("during ") for context in contexts)):
            return None
        names = self.names.intersection(context.partition(" ")[2] for context in contexts)
        return None if names == self.names else names

    def _run(self, names: Names, mutant: Mutant | None) -> tuple[bool, float]:
        if mutant:
            python_hooks.MUTANT.write_text(mutant.source(), encoding="utf-8")
        events = dict(children.fork(partial(self._child, names, mutant), self.seconds, quiet=True))
        return events.get("status") == 0, events.get("processor_seconds", 0)

    def _child(self, names: Names, mutant: Mutant | None, send: children.Send) -> None:
        signal.setitimer(signal.ITIMER_PROF, self.processor_seconds)
        if mutant:
            python_hooks.use_mutant(str(channel.PROJECT / mutant.file))
        wanted = {name.partition("::")[0] for name in names or self.names}
        files = [file for file in self.files if file in wanted]
        send("status", python_session.run(files, python_session.HASTY, python_session.Selection(names)))
        send("processor_seconds", time.process_time())
