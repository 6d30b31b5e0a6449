"""A chat completion request, as a new run."""

from itertools import groupby
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, JsonValue

from orchestration.contracts import MAX_HISTORY, NewRun
from tenants import contracts
from tenants.errors import Invalid


def _as_text(content: object) -> object:
    if not isinstance(content, list):
        return "" if content is None else content
    texts = [part.get("text", part.get("refusal")) if isinstance(part, dict) else None for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("Only text can be sent, not images, sound or files")
    return "\n".join(map(str, texts))


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Annotated[str, BeforeValidator(_as_text)] = ""


class StreamOptions(BaseModel):
    include_usage: bool | None = False


class ChatRequest(BaseModel):
    """Other parameters are ignored: a preset's agents have their own tools and sampling."""

    model: str
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: str | None = None
    metadata: dict[str, JsonValue] | None = None

    def as_run(self) -> NewRun:
        said = [each for each in self.messages if each.role in ("user", "assistant")]
        if not said or said[-1].role != "user":
            raise Invalid.field("messages", "The conversation must end with a message from the user.")
        turns = [_joined(list(group)) for _, group in groupby(said, lambda each: each.role)]
        *earlier, request = turns if said[0].role == "user" else ["", *turns]
        history = [
            {"asked": asked, "answered": reply} for asked, reply in zip(earlier[::2], earlier[1::2], strict=True)
        ]
        system = _joined([each for each in self.messages if each.role in ("system", "developer")])
        context = (self.metadata or {}) | {key: text for key, text in (("system", system), ("user", self.user)) if text}
        fields = {"preset": self.model, "input": request, "context": context}
        # Left out if empty, so that a preset's own opening exchanges apply.
        return contracts.from_values(NewRun, fields | ({"history": history[-MAX_HISTORY:]} if history else {}))


def _joined(messages: list[Message]) -> str:
    return "\n\n".join(each.content for each in messages if each.content)
