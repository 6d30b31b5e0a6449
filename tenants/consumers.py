"""The base of every websocket: sign-in by key or cookie, checked again for as long as the socket is open."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import pydantic_core
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib import auth
from django.http import parse_cookie

from tenants import access, database
from tenants.access import Caller
from tenants.errors import Forbidden, Refused

log = logging.getLogger(__name__)
RECHECK_SECONDS = 2
SIGNED_OUT = 4403  # a close code: do not reconnect
TRY_AGAIN = 1013


def _by_cookies(session_keys: list[str]) -> list[Caller | Refused]:
    found: dict[str, Caller | Refused] = {}
    for key in set(session_keys):
        session = import_module(settings.SESSION_ENGINE).SessionStore(key)
        try:
            user = auth.get_user(SimpleNamespace(session=session))  # type: ignore[arg-type]
            found[key] = access.by_session(user, session, "socket")
        except Refused as refusal:
            found[key] = refusal
    return [found[key] for key in session_keys]


by_cookie = database.Grouped(_by_cookies)


async def until_refused(sign_in: Callable[[], Awaitable[Caller]], caller: Caller) -> None:
    """Return once the key is revoked, the member removed or changed, or the tenant suspended."""
    with suppress(Refused):
        while True:
            # On a shared beat, so that all the open sockets are checked in one query.
            await asyncio.sleep(RECHECK_SECONDS - asyncio.get_running_loop().time() % RECHECK_SECONDS)
            with suppress(*database.OUTAGES):
                if await sign_in() != caller:
                    return


class TenantConsumer(AsyncWebsocketConsumer):
    """A subclass refuses in `admit`, then sends from `feed` until either side closes."""

    channel_layer_alias = None  # one watcher a process listens for all sockets
    caller: Caller
    _tasks: tuple[asyncio.Task[None], ...] = ()

    async def admit(self) -> None:
        """Raise `Refused` to turn the caller away."""

    async def feed(self) -> None:
        raise NotImplementedError

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels would hop to a thread for each message to tidy connections, which these sockets never hold.
        await getattr(self, message["type"].replace(".", "_"))(message)

    async def connect(self) -> None:
        try:
            self.sign_in = self._credentials()
            self.caller = await self.sign_in()
            await self.admit()
        except (Refused, *database.OUTAGES):
            await self.close()
            return
        await self.accept()
        self._tasks = (
            asyncio.create_task(self._close_after(self.feed(), 1000)),
            asyncio.create_task(self._close_after(until_refused(self.sign_in, self.caller), SIGNED_OUT)),
        )

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()

    async def send_json(self, message: object) -> None:
        # Not orjson: PostgreSQL gives 1e22 back as a whole number, too large for it.
        await self.send(text_data=pydantic_core.to_json(message).decode())

    def _credentials(self) -> Callable[[], Awaitable[Caller]]:
        headers = {name.decode(): value.decode("latin-1") for name, value in self.scope["headers"]}
        if "authorization" in headers:
            return partial(access.by_key, headers["authorization"])
        # Browsers send cookies with a socket from any site, and from any port of this host.
        origin = headers.get("origin", "")
        if not origin or (origin != settings.PUBLIC_URL and urlsplit(origin).netloc != headers.get("host")):
            raise Forbidden("A socket that signs in by cookie must come from the console's own pages.")
        return partial(by_cookie, parse_cookie(headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME, ""))

    async def _close_after(self, work: Coroutine[Any, Any, None], code: int) -> None:
        try:
            await work
        except OSError:  # the client has gone
            return
        except database.OUTAGES:
            code = TRY_AGAIN
        except Exception:
            log.exception("A socket's feed failed")
            code = TRY_AGAIN
        for task in self._tasks:
            if task is not asyncio.current_task():
                task.cancel()
        with suppress(OSError):
            await self.close(code)
