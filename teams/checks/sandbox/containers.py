"""The command line that makes a sandbox with Docker or Podman, for a machine without bubblewrap."""

import hashlib
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from teams.checks.sandbox import packages
from teams.checks.sandbox.contracts import Broken, Limits

ADVICE = "Check that the container engine is running, and that it may mount TUTTI_HOME."
RECIPE = """FROM docker.io/library/python:3.11-slim-bookworm
RUN apt-get update && apt-get install --yes --no-install-recommends \
    redis-server postgresql openjdk-17-jdk-headless junit5 libjacoco-java
RUN python -m venv {env} && {env}/bin/pip install --no-cache-dir {packages}
"""


def engine() -> str | None:
    """The first that answers: a client is often installed with no engine behind it. Blocks."""
    for program in filter(None, map(shutil.which, ["podman", "docker"])):
        if subprocess.run([program, "info"], capture_output=True, timeout=60).returncode == 0:
            return program
    return None


def command(program: str, job: Path, mounts: Mapping[str, Path], limits: Limits) -> list[str]:
    """Everything but the program to run. Blocks on first use."""
    line = [program, "run", "--rm", "--interactive", "--network=none", "--read-only", "--user=65534:65534"]
    line += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none", "--workdir=/tmp"]
    # Above the supervisor's own limit, which can say what happened.
    line += [f"--memory={limits.memory_mb + 2 * limits.disk_mb}m", f"--pids-limit={limits.processes}"]
    line += [f"--tmpfs=/tmp:exec,mode=1777,size={limits.disk_mb}m", f"--shm-size={limits.disk_mb}m"]
    line += [f"--volume={job / name}:/{name}:ro,z" for name in ("project", "tutti")]
    line += [f"--volume={source}:{inside}:ro" for inside, source in mounts.items()]
    return [*line, _image(program)]


def _image(program: str) -> str:
    recipe = RECIPE.format(env=packages.INSIDE, packages=shlex.join(packages.wanted()))
    tag = f"tutti-sandbox:{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    if subprocess.run([program, "image", "inspect", tag], capture_output=True, timeout=60).returncode:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_text(recipe, encoding="utf-8")
            built = subprocess.run([program, "build", "--tag", tag, folder], capture_output=True, timeout=1800)
        if built.returncode:
            raise Broken(f"Could not build the sandbox's image: {built.stderr.decode(errors='replace')[-500:]}")
    return tag
