import time


def until(condition, seconds=60):
    """Poll for something that another process does, and return it. The limit only stops a hang."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return value
