"""Where the dots and lines go beside a list of versions, newest first, as in a commit graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from artifacts.models import Version

ROW = 56  # pixels, as in artifacts.css
LANE = 20
MARGIN = 18


@dataclass(frozen=True, slots=True)
class Dot:
    version: Version
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Line:
    path: str
    style: str


@dataclass(frozen=True, slots=True)
class Picture:
    width: int
    height: int
    dots: list[Dot]
    lines: list[Line]


def draw(versions: Sequence[Version]) -> Picture:
    rows = {version.pk: row for row, version in enumerate(versions)}
    links = [
        (
            rows[source.pk],
            row,
            "feedback" if is_feedback else "stale" if version.stale or version.superseded else "live",
        )
        for row, version in enumerate(versions)
        for is_feedback, sources in enumerate((version.upstream.all(), version.feedback.all()))
        for source in sources
        if source.pk in rows
    ]
    tops = {source: target for source, target, _ in reversed(links)}
    # A version keeps its lane up to the newest version that uses it, so that no line runs through a dot.
    taken_up_to: dict[int, int] = {}
    dots: dict[int, Dot] = {}
    for row in reversed(range(len(versions))):
        lane = next(lane for lane in count() if taken_up_to.get(lane, row) >= row)
        taken_up_to[lane] = tops.get(row, row)
        dots[row] = Dot(versions[row], MARGIN + lane * LANE, row * ROW + ROW // 2)
    lines = [Line(_path(dots[source], dots[target]), style) for source, target, style in links]
    lines.sort(key=lambda line: line.style == "live")  # on top, where lines share a lane
    width = 2 * MARGIN + LANE * max(taken_up_to, default=0)
    return Picture(width, len(versions) * ROW, [dots[row] for row in sorted(dots)], lines)


def _path(source: Dot, target: Dot) -> str:
    bend = target.y + ROW // 2
    return f"M{source.x} {source.y}V{bend}Q{source.x} {target.y} {target.x} {target.y}"
