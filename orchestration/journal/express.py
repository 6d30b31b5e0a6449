"""The journal's short way on PostgreSQL: an ordinary batch as one statement, sent from the event loop."""

import logging
from collections.abc import Sequence
from typing import Any

import psycopg
from django.db import connection

log = logging.getLogger(__name__)
# With the default method, compressing a long reply takes longer than all else that is done with it.
QUICK_COMPRESSION = """
SELECT set_config(name, 'lz4', false) FROM pg_settings
WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)
"""


class Express:
    def __init__(self) -> None:
        self._cursor: psycopg.AsyncCursor[Any] | None = None

    async def landed(self, sql: str, params: Sequence[Any]) -> bool:
        """False if it did not, or may not have. The long way then finds out which, and why."""
        try:
            self._cursor = self._cursor or await _connect()
            return bool(await (await self._cursor.execute(sql, params)).fetchall())
        except psycopg.Error as error:
            log.debug("A batch takes the long way: %s", error)
            await self.close()
            return False

    async def close(self) -> None:
        cursor, self._cursor = self._cursor, None
        if cursor:
            await cursor.connection.close()


async def _connect() -> psycopg.AsyncCursor[Any]:
    ours: dict[str, Any] = {"autocommit": True, "prepare_threshold": 0, "cursor_factory": psycopg.AsyncRawCursor}
    opened = await psycopg.AsyncConnection.connect(**connection.get_connection_params() | ours)
    return await opened.execute(QUICK_COMPRESSION)
