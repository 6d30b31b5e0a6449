"""Tool calls for a small model, in two passes: choose a call under a grammar, then answer from its result.

Left to itself, such a model writes broken calls, or calls for ever. So it gets one call for each user's message.
"""

import json
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from agents.local.protocol import Chat, Function, Message, Piece, Refusal, SchemaFormat

Generate = Callable[[Chat], AsyncGenerator[Piece]]

CHOICE_TOKENS = 256
# Close to the words that SmolLM2 was trained on for this.
CHOOSING = """\
You are an expert in composing functions. You are given a question and a set of possible functions.
Based on the question, you will need to make one function call to achieve the purpose.
If none of the functions can be used, or the question lacks the parameters required by the function, make no call.

You have access to the following tools:
<tools>{tools}</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
If no function call is needed, please make the tool calls an empty list '[]'.
[{{"name": "func_name1", "arguments": {{"argument1": "value1", "argument2": "value2"}}}}]"""


async def respond(generate: Generate, chat: Chat) -> AsyncGenerator[Piece]:
    used: Counter[str] = Counter()
    messages = _with_results_inline(chat.messages)
    if chat.tools and chat.tool_choice != "none" and chat.messages[-1].role != "tool":
        async with aclosing(generate(_choosing(chat, messages))) as pieces:
            choice = [piece async for piece in pieces]
        used.update(choice[-1].usage)
        if choice[-1].finish_reason == "length":
            yield replace(choice[-1], text="")
            return
        for call in json.loads("".join(piece.text for piece in choice)):
            function = {"name": call["name"], "arguments": json.dumps(call["arguments"], ensure_ascii=False)}
            made = {"index": 0, "id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
            yield Piece("", "tool_calls", used, made)
            return
    answering = chat.model_copy(update={"messages": messages, "quotes": chat.messages[-1].role == "tool"})
    async with aclosing(generate(answering)) as pieces:
        async for piece in pieces:
            used.update(piece.usage)
            yield replace(piece, usage=used) if piece.usage else piece


def _choosing(chat: Chat, messages: list[Message]) -> Chat:
    functions = [tool.function for tool in chat.tools or ()]
    system = CHOOSING.format(tools=json.dumps([each.model_dump() for each in functions], ensure_ascii=False))
    calls = {"type": "array", "items": {"anyOf": list(map(_call_schema, functions))}, "maxItems": 1}
    schema = calls | {"minItems": int(chat.tool_choice == "required")}
    return Chat(
        model=chat.model,
        messages=[Message(role="system", content=system), *(each for each in messages if not each.is_system)],
        response_format=SchemaFormat.model_validate({"type": "json_schema", "json_schema": {"schema": schema}}),
        temperature=0,
        max_tokens=min(CHOICE_TOKENS, chat.max_completion_tokens or chat.max_tokens or CHOICE_TOKENS),
    )


def _call_schema(function: Function) -> dict[str, Any]:
    # With an id of its own, its references still resolve inside the larger schema.
    arguments = {"type": "object", "additionalProperties": False, **function.parameters, "$id": f"urn:{uuid.uuid4()}"}
    fields = {"name": {"const": function.name}, "arguments": arguments}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def _with_results_inline(messages: list[Message]) -> list[Message]:
    """The chat template has no place for tools, so a result goes in front of the user's message that led to it."""
    plain: list[Message] = []
    calls = {call.id: call.function for message in messages for call in message.tool_calls or ()}
    for message in messages:
        if message.role == "tool":
            if message.tool_call_id not in calls or not plain or plain[-1].role != "user":
                raise Refusal(400, "invalid_request", "A tool's result must follow a user's message and its call.")
            call = calls[message.tool_call_id]
            result = f"Data from {call.name}:\n{message.text}\n\nAnswer from this data alone."
            plain[-1] = Message(role="user", content=f"{result}\n\n{plain[-1].text}")
        elif not message.tool_calls:
            plain.append(message)
    return plain
