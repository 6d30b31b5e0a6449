"""What changed between two versions, as unified diffs."""

import difflib
from typing import Literal

import pydantic
from django.utils.translation import gettext as _

from artifacts.contents import Format
from artifacts.models import Version
from tenants.errors import Invalid

# difflib's time grows with the square of a file's length or worse, and a request holds one of few threads.
MOST_LINES_A_FILE = 5_000
MOST_LINES = 50_000
LARGEST_TEXT = 2**20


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
    found, room = [], MOST_LINES
    for path in sorted(path for path in before | after if before.get(path) != after.get(path)):
        change = Change(path=path, status="added" if path not in before else "changed" if path in after else "removed")
        sides = before.get(path, b""), after.get(path, b"")
        length = max(side.count(b"\n") for side in sides)
        if None in map(as_text, sides):
            change.omitted = "It is not text."
        elif length > min(room, MOST_LINES_A_FILE) or max(map(len, sides)) > LARGEST_TEXT:
            change.omitted = "It is too long to compare here. Download both versions."
        else:
            change.diff, room = _hunks(*sides), room - length
        found.append(change)
    return found


def _hunks(old: bytes, new: bytes) -> str:
    before, after = ([line.decode() for line in side.splitlines(keepends=True)] for side in (old, new))
    lines = list(difflib.unified_diff(before, after))[2:]
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
