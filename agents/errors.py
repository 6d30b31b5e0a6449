from enum import StrEnum

TRIES = 3


class Kind(StrEnum):
    """Each kind of failure has its own count, so that one kind does not use up another's tries."""

    RATE_LIMIT = "rate_limit"
    FAULT = "fault"
    REFUSED = "refused"  # a reply that could not be used
    CUT = "cut"  # a reply that needed more than was reserved for it


class Failure(Exception):
    """A step did not succeed, for a reason that its message gives to a person.

    With `tries` above one the engine tries again, after a back-off or after `wait` seconds, until the step has failed
    that many times with this `kind`. `advice` is stored and handed to the next attempt, so that it does not send the
    same request.
    """

    def __init__(
        self, message: str, *, tries: int = 1, wait: float | None = None, advice: str = "", kind: Kind = Kind.FAULT
    ) -> None:
        super().__init__(message)
        self.tries = tries
        self.wait = wait
        self.advice = advice
        self.kind = kind


class ProviderFault(Failure):
    """The provider failed, as against refusing what it was sent. Only these count toward its circuit breaker."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message, tries=TRIES, wait=wait)


class Later(Failure):
    """Nothing was tried, so nothing failed: come back after `wait` seconds."""


class Pause(Failure):
    """Only a person can remove the obstacle. The run pauses with this cause, and the step runs again on resuming."""

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
