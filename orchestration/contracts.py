"""What callers send. The API, the console, presets and the command line are all checked against these."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, StringConstraints

from tenants.text import Clean, clean

MAX_INPUT = 2_000_000
MAX_TASKS = 2000
DEFAULT_TASK_TIMEOUT = 600

Merge = Literal["concat", "vote", "priority", "synthesize"]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("Must not be empty")
    return text


def _no_slash(text: str) -> str:
    if "/" in text:
        raise ValueError("Must not contain a slash")
    return text


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {clean(key): _storable(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_storable(inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("Numbers must be finite")
    if isinstance(value, int) and value.bit_length() > 63:
        raise ValueError("Send a whole number this large as a string")
    return clean(value) if isinstance(value, str) else value


Name = Annotated[str, StringConstraints(max_length=100), Clean, AfterValidator(_not_blank)]
TaskId = Annotated[Name, AfterValidator(_no_slash)]
Prose = Annotated[str, StringConstraints(max_length=MAX_INPUT), Clean]


class Contract(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class PlanTask(Contract):
    id: TaskId
    agent: Name | None = Field(None, description="Leave it out to assign the task by its capabilities.")
    capabilities: list[Name] = Field(default_factory=list, max_length=100)
    instruction: Prose = ""
    depends_on: list[Name] = Field(default_factory=list, max_length=MAX_TASKS)


class Options(Contract):
    """How a run is carried out. Stored with it."""

    agents: list[Name] | None = Field(
        None, min_length=1, max_length=1000, description="The allowed agents, in priority order."
    )
    max_tasks: int = Field(4, ge=1, le=100, strict=True, description="The most tasks that the planner may make.")
    hint: Annotated[str, StringConstraints(max_length=10_000), Clean] = Field("", description="For the planner.")
    merge: Merge = "concat"
    task_timeout: float = Field(DEFAULT_TASK_TIMEOUT, gt=0, le=86_400, strict=True, description="Seconds.")


class Settings(Options):
    """What a preset may hold."""

    workflow: Name = Field("auto", description="`auto` lets the router choose.")
    context: Annotated[dict[str, JsonValue], AfterValidator(_storable)] = Field(
        default_factory=dict, description="Your own keys and values, shown to the agents."
    )
    tasks: list[PlanTask] | None = Field(
        None, min_length=1, max_length=MAX_TASKS, description="A plan of your own, which skips router and planner."
    )


class NewRun(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=False)

    input: Annotated[Prose, AfterValidator(_not_blank)]
    preset: Name | None = None


class Fork(Contract):
    task: TaskId = Field(description="This task and those that depend on it run again.")
    instruction: Prose | None = None
    agent: Name | None = None


class Empty(Contract):
    pass
