"""Which model fits this machine's memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from agents.local.errors import LocalModelError

GB = 10**9

# Largest first. Each figure covers the first quantisation, three replies at once, and the rest of Tutti.
NEEDS = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 7.5 * GB,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 2.8 * GB,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 1.8 * GB,
}


def fitting(memory: int) -> str:
    for name, need in NEEDS.items():
        if need <= memory:
            return name
    raise LocalModelError(
        f"The smallest local model needs {min(NEEDS.values()) / GB:.1f} GB of memory, and there is "
        f"{memory / GB:.1f} GB. Set OPENAI_BASE_URL to use another model server."
    )


def memory(root: Path = Path("/")) -> int:
    """All that this process may use. Free memory would pick, and download, another model from start to start."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files(root):
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files(root: Path) -> Iterator[Path]:
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in group, *group.parents:  # a parent's limit binds too
            if not controllers:
                yield root / "sys/fs/cgroup" / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes"
