class Failure(Exception):
    """A step did not succeed, for a reason that its message gives to a person.

    With `retry` the engine tries again after a back-off, or after `wait` seconds if that is given.
    `advice` is stored and handed to the next attempt, so that it does not send the same request.
    """

    def __init__(self, message: str, *, retry: bool = False, wait: float | None = None, advice: str = "") -> None:
        super().__init__(message)
        self.retry = retry
        self.wait = wait
        self.advice = advice
