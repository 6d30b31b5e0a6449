"""Where a plan's tasks and arrows go in its picture: stages from left to right, between a start and an end."""

from collections import defaultdict
from dataclasses import dataclass
from graphlib import TopologicalSorter
from math import ceil
from statistics import fmean

from orchestration.plans import Plan

START, END = "/start", "/end"  # no task's id has a slash
ROOMY_UP_TO = 12  # tasks
MARGIN, GUTTER, DOT = 20, 44, 28


@dataclass(frozen=True, slots=True)
class Box:
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def middle(self) -> int:
        return self.y + self.height // 2


@dataclass(frozen=True, slots=True)
class Picture:
    width: int
    height: int
    compact: bool
    start: Box
    end: Box
    tasks: dict[str, Box]
    bands: list[Box]  # around the stages that were folded into several columns
    arrows: list[str]  # SVG paths


def of_plan(plan: Plan) -> Picture:
    parents: dict[str, list[str]] = {START: [], **{task["id"]: task["depends_on"] or [START] for task in plan}}
    needed = {name for names in parents.values() for name in names}
    parents[END] = [name for name in parents if name not in needed]
    stages = _stages(parents)
    compact = len(plan) > ROOMY_UP_TO
    width, height, gap, most_rows = (104, 26, 6, 13) if compact else (176, 54, 14, ROOMY_UP_TO)
    tall = min(most_rows, max(map(len, stages))) * (height + gap) - gap

    boxes: dict[str, Box] = {}
    frames: list[Box] = []
    bands, x = [], MARGIN
    for stage in stages:
        stage.sort(key=lambda name: fmean([boxes[each].middle for each in parents[name]] or [0]))  # fewer crossings
        wide, high = (DOT, DOT) if stage[0] in (START, END) else (width, height)
        columns = ceil(len(stage) / most_rows)
        rows = ceil(len(stage) / columns)
        extent = rows * (high + gap) - gap
        frame = Box(x, MARGIN + (tall - extent) // 2, columns * (wide + gap) - gap, extent)
        for place, name in enumerate(stage):
            row, column = divmod(place, columns)
            boxes[name] = Box(x + column * (wide + gap), frame.y + row * (high + gap), wide, high)
        if columns > 1:
            frame = Box(frame.x - gap, frame.y - gap, frame.width + 2 * gap, frame.height + 2 * gap)
            bands.append(frame)
        frames.append(frame)
        x = frame.right + GUTTER

    depth = {name: number for number, stage in enumerate(stages) for name in stage}
    # An arrow stops at its stage's frame. Drawn on through a folded stage, it would chain unrelated tasks.
    links = {
        (depth[parent], boxes[parent].middle, depth[name], boxes[name].middle)
        for name, names in parents.items()
        for parent in names
    }
    arrows = [_arrow(frames[first : last + 1], y1, y2) for first, y1, last, y2 in sorted(links)]
    start, end = boxes.pop(START), boxes.pop(END)
    return Picture(end.right + MARGIN, tall + 2 * MARGIN, compact, start, end, boxes, bands, arrows)


def _stages(parents: dict[str, list[str]]) -> list[list[str]]:
    depth: dict[str, int] = {}
    for name in TopologicalSorter(parents).static_order():
        depth[name] = max((depth[parent] + 1 for parent in parents[name]), default=0)
    stages = defaultdict(list)
    for name in parents:
        stages[depth[name]].append(name)
    return [stages[number] for number in range(len(stages))]


def _arrow(frames: list[Box], y1: int, y2: int) -> str:
    """From the first frame to the last, passing above or below any that are in the way."""
    source, *between, target = frames
    if not between:
        return f"M{source.right} {y1}{_bend(source.right, y1, target.x, y2)}"
    above, below = min(each.y for each in between) - 10, max(each.y + each.height for each in between) + 10
    lane = min(y1, above) if y1 <= (above + below) / 2 else max(y1, below)
    out, back = between[0].x, between[-1].right
    return f"M{source.right} {y1}{_bend(source.right, y1, out, lane)}H{back}{_bend(back, lane, target.x, y2)}"


def _bend(x1: int, y1: int, x2: int, y2: int) -> str:
    half = (x1 + x2) // 2
    return f"C{half} {y1} {half} {y2} {x2} {y2}"
