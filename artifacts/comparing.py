"""What changed between two versions, as unified diffs."""

import difflib
import time
from typing import Any, Literal

import pydantic
from django.utils.translation import gettext as _

from artifacts import hunks
from artifacts.contents import Format
from artifacts.models import Version
from tenants.errors import Invalid

# difflib's time grows with up to the cube of a file's length, and a request holds one of few threads.
MOST_LINES_A_FILE = 5_000
MOST_LINES = 50_000
LARGEST_TEXT = 2**20
MOST_SECONDS = 3  # of processor time
TOO_LONG = "It is too long to compare here. Download both versions."


class Change(pydantic.BaseModel):
    path: str
    status: Literal["added", "removed", "changed"]
    diff: str = pydantic.Field("", description="The hunks of a unified diff.")
    omitted: str | None = pydantic.Field(None, description="Why there is no diff.")


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


def changes(old: Version, new: Version) -> list[Change]:
    if old.format == new.format == Format.TREE:
        before, after = old.read_files(), new.read_files()
    elif Format.TREE in (old.format, new.format):
        raise Invalid.field("other", _("A tree of files can be compared only with another tree."))
    else:
        before, after = {new.kind: old.read()}, {new.kind: new.read()}
    found, room, deadline = [], MOST_LINES, time.thread_time() + MOST_SECONDS
    for path in sorted(path for path in before | after if before.get(path) != after.get(path)):
        change = Change(path=path, status="added" if path not in before else "changed" if path in after else "removed")
        sides = before.get(path, b""), after.get(path, b"")
        length = max(side.count(b"\n") for side in sides)
        if None in map(as_text, sides):
            change.omitted = "It is not text."
        elif length > min(room, MOST_LINES_A_FILE) or max(map(len, sides)) > LARGEST_TEXT:
            change.omitted = TOO_LONG
        else:
            try:
                change.diff, room = _hunks(*sides, deadline), room - length
            except TimeoutError:
                change.omitted = TOO_LONG
        found.append(change)
    return found


class _Matcher(difflib.SequenceMatcher[bytes]):
    deadline: float

    def find_longest_match(self, *ranges: Any, **named: Any) -> difflib.Match:
        if time.thread_time() > self.deadline:
            raise TimeoutError
        return super().find_longest_match(*ranges, **named)


def _hunks(old: bytes, new: bytes, deadline: float) -> str:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    matcher = _Matcher(None, before, after)
    matcher.deadline = deadline
    return b"".join(hunks.write(matcher, before, after)).decode()
