"""The hunks of a unified diff, from a matcher of the caller's own. `difflib.unified_diff` takes none."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher


def write(matcher: SequenceMatcher[bytes], old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[bytes]:
    """`old` and `new` are the lines that the matcher holds, with their endings."""
    for steps in matcher.get_grouped_opcodes():
        yield b"@@ -%s +%s @@\n" % (_span(steps[0][1], steps[-1][2]), _span(steps[0][3], steps[-1][4]))
        for tag, old_start, old_end, new_start, new_end in steps:
            yield from (_marked(b" " if tag == "equal" else b"-", line) for line in old[old_start:old_end])
            yield from (_marked(b"+", line) for line in new[new_start:new_end] if tag != "equal")


def _marked(mark: bytes, line: bytes) -> bytes:
    return mark + line if line.endswith(b"\n") else mark + line + b"\n\\ No newline at end of file\n"


def _span(start: int, end: int) -> bytes:
    """An empty one is named by the line before it."""
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)
