"""Whether a command starts a service."""

import http.client
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from . import channel, children

WAIT_SECONDS = 30
LISTENING = "0A"


def service(
    environment: dict[str, str], ran_the_code: Callable[[], bool], prepare: Callable[[Path], None] | None = None
) -> None:
    path = quote("/" + channel.given("path").lstrip("/"), safe="/?&=%")
    with children.fresh_start() as folder:
        if prepare:
            prepare(folder)
        taken = _ports()
        env = os.environ | {"PORT": "8000"} | environment
        process = subprocess.Popen(channel.given("command"), shell=True, cwd=folder, env=env)
        deadline = time.monotonic() + WAIT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            for port in sorted(_ports() - taken):
                if (status := _get(port, path)) is None:
                    continue
                reason = f"GET {path} on port {port} answered {status}."
                if not (ours := ran_the_code()):
                    reason += " But the command ran none of the project's code."
                channel.say("start", {"ok": ours and status < 500, "reason": reason, "port": port})
                return
            time.sleep(0.03)
        reason = f"The command ended with status {process.returncode} before it answered an HTTP request."
        if process.returncode is None:
            reason = f"Nothing answered an HTTP request within {WAIT_SECONDS} s."
        channel.say("start", {"ok": False, "reason": reason})


def _ports() -> set[int]:
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == LISTENING}


def _get(port: int, path: str) -> int | None:
    for host in "127.0.0.1", "::1":
        with suppress(OSError, http.client.HTTPException):
            connection = http.client.HTTPConnection(host, port, timeout=5)
            connection.request("GET", path)
            return connection.getresponse().status
    return None
