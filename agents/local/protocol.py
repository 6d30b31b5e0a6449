"""The part of OpenAI's chat protocol that the local server speaks."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.status = status
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code}}


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Function(BaseModel):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class Called(BaseModel):
    name: str
    arguments: str


class ToolCall(BaseModel):
    id: str
    function: Called


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else "\n".join(part.text for part in self.content or ())

    @property
    def is_system(self) -> bool:
        return self.role in ("system", "developer")

    def plain(self) -> dict[str, str]:
        return {"role": "system" if self.is_system else self.role, "content": self.text}


class NamedSchema(BaseModel):
    definition: dict[str, Any] = Field(alias="schema")


class SchemaFormat(BaseModel):
    type: Literal["json_schema"]
    json_schema: NamedSchema


class PlainFormat(BaseModel):
    type: Literal["text", "json_object"]


class StreamOptions(BaseModel):
    include_usage: bool = False


class Chat(BaseModel):
    model: str
    messages: list[Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: SchemaFormat | PlainFormat | None = Field(None, discriminator="type")
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)
    stop: str | list[str] | None = None
    tools: list[Tool] | None = None
    # Other values are refused, because ignoring them would look like the model's own choice.
    tool_choice: Literal["auto", "none", "required"] | None = None
    n: Literal[1] | None = None
    quotes: bool = False  # not OpenAI's: the reply has to copy ids and figures from the prompt

    def reply_schema(self) -> dict[str, Any] | None:
        if isinstance(self.response_format, SchemaFormat):
            return self.response_format.json_schema.definition
        return {"type": "object"} if self.response_format and self.response_format.type == "json_object" else None


@dataclass(frozen=True, slots=True)
class Piece:
    """Some text of a reply. The last piece has the finish reason and the usage."""

    text: str
    finish_reason: str | None = None
    usage: dict[str, int] | None = None
    tool_call: dict[str, Any] | None = None

    def message(self) -> dict[str, Any]:
        return {"content": None, "tool_calls": [self.tool_call]} if self.tool_call else {"content": self.text}
