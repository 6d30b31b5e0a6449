from urllib.parse import parse_qsl

from orchestration import queries, watcher
from tenants.consumers import TenantConsumer


class RunConsumer(TenantConsumer):
    """Sends a run's events after `?after=`, and closes once the run has ended."""

    async def admit(self) -> None:
        self.run_id = self.scope["url_route"]["kwargs"]["run_id"]
        self.cursor = queries.read(queries.Cursor, dict(parse_qsl(self.scope["query_string"].decode()))).after
        await watcher.require_run((self.caller.tenant_id, self.run_id))

    async def feed(self) -> None:
        async for page in watcher.follow(self.caller.tenant_id, self.run_id, self.cursor):
            for event in page:
                await self.send_json(event)
