"""The folder that one sandbox sees: the project, and the programs that run beside it."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from teams.checks.projects import Files, clean_files

PROGRAMS = Path(__file__).parent.parent / "inside"
ABANDONED_SECONDS = 6 * 3600
ETC = {
    "etc/passwd": b"nobody:x:65534:65534::/tmp:/bin/sh\n",
    "etc/group": b"nogroup:x:65534:\n",
    "etc/hosts": b"127.0.0.1 localhost sandbox\n",
}


def write(job: Path, files: Files, order: Mapping[str, Any]) -> None:
    contents = {f"project/{path}": content for path, content in clean_files(files).items()} | ETC
    contents |= {f"tutti/_tutti/{path.name}": path.read_bytes() for path in PROGRAMS.iterdir() if path.is_file()}
    contents["tutti/sitecustomize.py"] = b"from _tutti import python_hooks\npython_hooks.join()\n"
    contents["tutti/order.json"] = json.dumps(order).encode()
    job.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _sweep(job.parent)
    (job / "project").mkdir(parents=True)
    for path, content in contents.items():
        (job / path).parent.mkdir(parents=True, exist_ok=True)
        (job / path).write_bytes(content)
    for folder, _, names in os.walk(job):
        for name in ".", *names:
            Path(folder, name).chmod(0o755)  # the sandbox's user may not be ours


def _sweep(jobs: Path) -> None:
    """A process that was killed leaves its folder behind."""
    for job in jobs.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - job.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(job, ignore_errors=True)
