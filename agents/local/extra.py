"""Installs the `local` extra into the running interpreter."""

import platform
import re
import subprocess
import sys
from importlib import metadata

from agents.local.errors import LocalModelError

ENGINE = "mistralrs==0.9.5"
REQUIREMENTS = ("huggingface-hub>=2.9,<3", ENGINE)


def missing() -> list[str]:
    return [requirement for requirement in REQUIREMENTS if not _installed(requirement)]


def _installed(requirement: str) -> bool:
    try:
        version = metadata.version(re.split("[<>=]", requirement)[0])
    except metadata.PackageNotFoundError:
        return False
    return requirement.partition("==")[2] in ("", version)


def install() -> None:
    print("Installing the local model's engine. This happens once.", file=sys.stderr)
    # Without a wheel, pip would start a long Rust build that few machines can finish.
    pip = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--only-binary=:all:"]
    done = subprocess.run([*pip, *REQUIREMENTS], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise LocalModelError(f"Could not install {' and '.join(REQUIREMENTS)}: {_cause(done.stderr)}")


def _cause(complaint: str) -> str:
    if "Retrying" in complaint:  # pip goes on to report an index that it cannot reach as a missing package
        return "the package index could not be reached. Check the network, then try again."
    if "No matching distribution" in complaint:
        return (
            f"the package index has no wheel for {platform.system()} {platform.machine()}. "
            "Set OPENAI_BASE_URL to use another model server."
        )
    said = complaint.strip().rpartition("\n")[2].rstrip(".") or "pip was stopped"
    return f"{said}. Install Tutti with its `local` extra, or set OPENAI_BASE_URL to use another model server."
