class LocalModelError(Exception):
    """The local model cannot be made ready. The message is one line that a person can act on."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))
