"""A stand-in for a model, on loopback: it answers each prompt with the reply that script.toml names."""

import json
import threading
import tomllib
from collections.abc import Callable
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent

Script = Callable[[str], str | None]


def reply_to(prompt: str) -> str | None:
    for rule in tomllib.loads((HERE / "script.toml").read_text("utf-8"))["replies"]:
        if all(phrase in prompt for phrase in rule["when"]):
            return "\n".join((HERE / "replies" / name).read_text("utf-8") for name in rule["files"])
    return None


class Handler(BaseHTTPRequestHandler):
    def __init__(self, script: Script, *connection: Any) -> None:
        self.script = script
        super().__init__(*connection)

    def do_POST(self) -> None:
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        if reply := self.script(prompt):
            self._send(200, {"choices": [{"index": 0, "message": {"content": reply}, "finish_reason": "stop"}]})
        else:
            self._send(400, {"error": {"message": f"The script has no reply to: {prompt[-300:]}"}})

    def _send(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        """The run's own progress is what the terminal is for."""


def start(script: Script = reply_to) -> str:
    """Serve until the process ends, and give the address."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, script))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
