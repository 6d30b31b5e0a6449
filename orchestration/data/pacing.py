import time
from collections.abc import Callable

SMALLEST, LARGEST = 10, 500
QUICK_SECONDS = 0.1


class Pace:
    """Sizes batches so that each holds its locks briefly, and leaves the database to others for half of the time."""

    def __init__(self) -> None:
        self.size = SMALLEST

    def step(self, batch: Callable[[int], bool]) -> bool:
        """`batch` takes the most rows that it may delete, and says whether there may be more."""
        began = time.monotonic()
        if not batch(self.size):
            return False
        took = time.monotonic() - began
        self.size = min(self.size * 2, LARGEST) if took < QUICK_SECONDS else max(self.size // 2, SMALLEST)
        time.sleep(took)
        return True

    def finish(self, batch: Callable[[int], bool]) -> None:
        while self.step(batch):
            pass
