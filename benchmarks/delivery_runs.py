"""An installation of its own, used through its commands and its API with nobody at the gates."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx2

MANAGE = [sys.executable, str(Path(__file__).resolve().parents[1] / "manage.py")]
ELSEWHERE = ("DATABASE_URL", "REDIS_URL", "EMAIL_URL", "TUTTI_S3_URL", "TUTTI_PUBLIC_URL")
APPROVED = ("specification", "architecture", "release")
WAIVER = "Waived by an unattended command. Nobody has looked at it."

Json = dict[str, Any]


@dataclass
class Outcome:
    run: Json
    seconds: float
    package: bytes | None = None
    waived: list[str] = field(default_factory=list)


class Site:
    def __init__(self, api: httpx2.Client, env: dict[str, str]) -> None:
        self.api, self.env = api, env

    def run(self, request: str, show: Callable[[Json], None], extensions: int = 0, **fields: Any) -> Outcome:
        """Approve and waive, give more time `extensions` times, and refuse to give the team any direction."""
        began, seen, waived = time.monotonic(), 0, []
        run = self._call("POST", "runs/", json={"input": request, **fields})
        while True:
            run = self._call("GET", f"runs/{run['id']}/", params={"wait": 1})
            while events := self._call("GET", f"runs/{run['id']}/events/", params={"after": seen})["results"]:
                for event in events:
                    seen = event["seq"]
                    show(event)
            if run["status"] not in ("queued", "running", "waiting"):
                break
            for gate in self._call("GET", "approvals/", params={"run": run["id"], "status": "pending"})["results"]:
                ballot: Json = {"decision": "reject", "comment": "Nobody is here to answer."}
                if gate["kind"] in APPROVED:
                    waived = gate["schema"]["required"] if gate["schema"] else []
                    ballot = {"decision": "approve", "answer": dict.fromkeys(waived, WAIVER) or None}
                elif gate["kind"] == "time" and extensions:
                    ballot, extensions = {"decision": "approve"}, extensions - 1
                self._call("POST", f"approvals/{gate['id']}/decision/", json=ballot)
        outcome = Outcome(run, time.monotonic() - began)
        if run["status"] == "succeeded" and run["project"]:
            outcome.package = self.api.get(f"projects/{run['project']}/package/").raise_for_status().content
            outcome.waived = waived
        return outcome

    def command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*MANAGE, *arguments], env=self.env, capture_output=True, encoding="utf-8")

    def _call(self, method: str, path: str, **options: Any) -> Json:
        return self.api.request(method, path, **options).raise_for_status().json()


@contextmanager
def installation(home: Path, **settings: str) -> Iterator[Site]:
    """It takes its model from the environment as `up` does, and never a real installation's database or store."""
    env = {name: value for name, value in os.environ.items() if name not in ELSEWHERE}
    env |= {"TUTTI_HOME": str(home), **settings}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `up` is stopped too
    up = subprocess.Popen([*MANAGE, "up", "--port", str(port)], env=env, stdout=sys.stderr)
    try:
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}/api/v1/", timeout=60, trust_env=False) as api:
            while not _answers(api, f"http://127.0.0.1:{port}/health/"):
                if up.poll() is not None:
                    sys.exit("Tutti did not start. The lines above say why.")
                time.sleep(0.2)
            site = Site(api, env)
            api.headers["Authorization"] = f"Bearer {site.command('apikey', 'default').stdout.strip()}"
            yield site
    finally:
        up.terminate()
        up.wait()


def narrate(event: Json) -> None:
    data = event["data"]
    if event["type"] == "approval.decided":
        print(f"    {data['status']}", file=sys.stderr)
    elif event["type"] != "message.delta" and (text := data.get("text") or data.get("error")):
        print(f"{'' if event['type'] == 'phase.start' else '    '}{text}", file=sys.stderr)


def _answers(api: httpx2.Client, url: str) -> bool:
    with suppress(httpx2.TransportError):
        return api.get(url).is_success
    return False
