"""The difference between two trees of files, in the form that `git apply` takes."""

import io
import re
from collections.abc import Iterator, Mapping

from artifacts import hunks
from teams.checks import differing
from teams.checks.verdicts import digest
from teams.process import fences


def between(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> bytes:
    changed = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
    return b"".join(line for path in changed for line in _of_file(path, old.get(path), new.get(path)))


def show(old: Mapping[str, bytes], new: Mapping[str, bytes], longest: int) -> str:
    """In Markdown, to be read and not applied."""
    text = between(old, new).decode(errors="replace").replace("\r\n", "\n")
    text = re.sub(r"(?m)^(diff --git .*\n(?:\w+ file mode .*\n)?)--- .*\n\+\+\+ .*\n", r"\1", text)
    return text and fences.block(digest(text, longest), "diff")


def _of_file(path: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    before, after = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield b"diff --git %s %s\n" % (before, after)
    if old is None or new is None:
        mode = b"100755" if (old or new or b"").startswith(b"#!") else b"100644"
        yield b"%s file mode %s\n" % (b"new" if old is None else b"deleted", mode)
    if old or new:
        yield b"--- %s\n+++ %s\n" % (b"/dev/null" if old is None else before, b"/dev/null" if new is None else after)
    # Git ends a line only at a line feed.
    sides = io.BytesIO(old or b"").readlines(), io.BytesIO(new or b"").readlines()
    yield from hunks.write(differing.Lines(*sides), *sides)


def _quoted(name: str) -> bytes:
    if re.fullmatch(rb"[!#-~]+", plain := name.encode()):
        return plain
    return b'"%s"' % re.sub(rb"[^ !#-~]", lambda found: b"\\%03o" % found[0][0], plain)
