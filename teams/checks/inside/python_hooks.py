"""What follows the project's code into every Python process that it starts, as `sitecustomize`."""

import os
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

MUTANT = Path("/tmp/.mutant.py")
RAN_THE_CODE = Path("/tmp/.ran")


def join() -> None:
    if "TUTTI_MUTANT" in os.environ:
        use_mutant(os.environ["TUTTI_MUTANT"])
    if "TUTTI_NOTE_CODE" in os.environ:
        sys.addaudithook(_note_code)


def use_mutant(path: str) -> None:
    """The sources are read-only, so the change is made as the file is loaded."""
    os.environ["TUTTI_MUTANT"] = path
    read = SourceFileLoader.get_data

    def get_data(self: SourceFileLoader, wanted: str) -> bytes:
        return read(self, str(MUTANT) if wanted.endswith(".py") and os.path.realpath(wanted) == path else wanted)

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]
    if sys.argv[0].endswith(".py") and os.path.realpath(sys.argv[0]) == path:
        # The interpreter reads a script by itself, past any loader.
        run = f"import sys; sys.argv.pop(0); sys.path[0] = {str(Path(path).parent)!r}; __file__ = {path!r}; "
        run += f"exec(compile(open({str(MUTANT)!r}, 'rb').read(), __file__, 'exec'))"
        os.execv(sys.executable, [sys.executable, "-c", run, *sys.argv])


def _note_code(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "exec" and isinstance(code := arguments[0], CodeType):
        real = os.path.realpath(code.co_filename)
        if real.startswith("/project/") and real.endswith(".py"):
            RAN_THE_CODE.touch()
