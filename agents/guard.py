"""The second line of the output guard: refuse what is plainly not an answer. The first is the prompt's contract.

Each test looks at the shape of the whole output, so an answer that quotes or discusses an error passes.
"""

import re
from typing import Any

from agents import replies
from agents.errors import Failure
from agents.streams import Reply

LONGEST_ERROR = 2000
LONGEST_PREAMBLE = 80  # "Here is the plan:" and a code fence

_FENCE = re.compile(r"\A```\w*\s*|\s*```\Z")
_STATUS = (
    r"bad request|unauthorized|forbidden|not found|request time-?out|too many requests|internal server error"
    r"|bad gateway|service (?:temporarily )?unavailable|gateway time-?out"
)
_TROUBLE = (
    r"connection (?:error|refused|reset(?: by peer)?|timed out|aborted)|(?:request|read) timed out|time-?out"
    r"|rate limit (?:reached|exceeded)|(?:invalid|incorrect) api key|context (?:length|deadline) exceeded"
    rf"|model not found|overloaded|{_STATUS}"
)
_ERRORS = [
    r"error code: \d{3}(?: - .*)?",
    r"(?:error:? |http(?:/[\d.]+)? )+[45]\d\d\.?",
    rf"(?:http(?:/[\d.]+)? )?(?:[45]\d\d[: -]+)?(?:{_TROUBLE})\.?",
    rf"(?:\w+ )?error[: ] *(?:http )?(?:[45]\d\d[: -]*)?(?:{_TROUBLE})(?:[.:,][^\n]{{0,120}})?",
    r"\[(?:\w+ )?error\][^\n]*",
    r"[\w.]{0,60}(?:api|http|connect|timeout|ratelimit|authentication|server)\w{0,20}(?:error|exception)[:(][^\n]{0,200}",
    r"https?connectionpool\([^\n]*",
    r"(?:(?:llm|model|api) (?:call|request) failed|(?:error calling|failed to call) (?:the )?(?:llm|model|api))"
    r"(?:[.:][^\n]*)?",
    r"upstream connect error or disconnect[^\n]*",
    r"an error occurred (?:during streaming|while processing your request)[^\n]{0,120}",
    r"traceback \(most recent call last\):(?:\n[ \t][^\n]*)+\n[\w.]+(?::[^\n]*)?",
    r"(?:<!doctype[^>]*>\s*)?<html.*<title>\s*[45]\d\d\b.*</html>",
    r"\[?(?:错误[:：]\s*)?(?:(?:大?模型|llm|api)\s*(?:调用|请求)|调用\s*(?:大?模型|llm|api)\s*)(?:失败|出错|异常|超时)\]?"
    r"(?:[:：][^\n]*|。)?",
    r"(?:错误[:：]\s*)?(?:请求超时|连接失败|连接超时|服务不可用)。?",
]
_ERROR = re.compile("|".join(f"(?:{pattern})" for pattern in _ERRORS), re.IGNORECASE | re.DOTALL)
_VERBATIM = re.compile(r"error code: \d{3} - |traceback|<", re.IGNORECASE)  # as a client or a proxy wrote it
_EXPLAINS = re.compile(r"\b(?:means|because|so|cause is|raised when|should|catch)\b|原因|建议|表示", re.IGNORECASE)
_ABOUT_STATUSES = re.compile(
    r"(?:status|error|response) (?:code|body|line)|(?:http|which) status|状态码|错误码", re.IGNORECASE
)


def answer(reply: Reply, request: str = "") -> str:
    if reply.tool_calls and not reply.text:
        raise Failure("The model called a tool that this agent may not use, and gave no answer.")
    if reply.reasoning and not reply.text:
        raise Failure("The model sent its reasoning and no answer.")
    check(reply.text, request)
    return reply.text


def check(output: str, request: str = "") -> None:
    """To a `request` about statuses, a bare status or an error body is a fair answer."""
    bare = _FENCE.sub("", output) if len(output) <= LONGEST_ERROR else output
    if "".join(bare[:20].split()) in ("", "[]", "{}", "null"):
        raise Failure(f"The agent's answer was empty{f' ({bare})' if bare else ''}.")
    for value, start, end in replies.json_values(output):
        if start > LONGEST_PREAMBLE:
            break
        if len(output) - (end - start) <= LONGEST_PREAMBLE and _is_plan(value):
            raise Failure("The agent returned a task plan instead of its conclusion.")
        if output[start:end] == output and _is_error(value) and not _ABOUT_STATUSES.search(request):
            raise Failure(f"The model returned an error instead of an answer: {output[:300]}")
    if len(output) > LONGEST_ERROR or not _ERROR.fullmatch(output):
        return
    if _VERBATIM.match(output) or not (_EXPLAINS.search(output) or _ABOUT_STATUSES.search(request)):
        raise Failure(f"The model returned an error instead of an answer: {output[:300]}")


def _is_plan(value: Any) -> bool:
    if value == {"tasks": []}:
        return True
    tasks = value.get("tasks", [value]) if isinstance(value, dict) else value
    marks = {"instruction", "depends_on", "capabilities", "agent"}
    return (
        isinstance(tasks, list)
        and bool(tasks)
        and all(isinstance(task, dict) and len(marks & task.keys()) >= 2 - _is_numbered(task) for task in tasks)
    )


def _is_numbered(task: dict[str, Any]) -> bool:
    return "id" in task and "instruction" in task


def _is_error(value: Any) -> bool:
    envelope = {"error", "type", "code", "status", "message", "request_id", "object"}
    return isinstance(value, dict) and bool(value.get("error")) and value.keys() <= envelope
