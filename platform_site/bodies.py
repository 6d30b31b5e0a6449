"""Requests' bodies. They are read on the event loop, so that a slow sender holds no thread."""

from django.conf import settings
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from tenants.errors import TooLarge, Unavailable

MAX_HELD = 512 * 2**20  # by all of a process's requests. A body is read before its sender is known.
SMALL = 64 * 2**10  # such a body is always taken, so that uploads never crowd out ordinary requests


class Room:
    """One request's share of the memory for bodies, until the `with` block ends."""

    _held = 0

    def __enter__(self) -> "Room":
        self.size = 0
        return self

    def __exit__(self, *error: object) -> None:
        Room._held -= self.size

    async def read(self, scope: Scope, receive: Receive) -> bytes:
        for name, value in scope["headers"]:
            if name == b"content-length":  # the parser has checked that it is a number
                _check_size(int(value.lstrip(b"0") or 0))
        pieces, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            piece, more = message.get("body", b""), message.get("more_body", False)
            self.size += len(piece)
            Room._held += len(piece)
            _check_size(self.size)
            if Room._held > MAX_HELD and self.size > SMALL:
                raise Unavailable("Too many large requests are arriving at once. Try again shortly.")
            pieces += piece
        return bytes(pieces)


def _check_size(size: int) -> None:
    if size > (limit := settings.DATA_UPLOAD_MAX_MEMORY_SIZE):
        raise TooLarge(f"The request's body is over the limit of {limit >> 20} MB.")
