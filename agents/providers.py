"""Where models are served, and the clients that reach them."""

import asyncio
from dataclasses import dataclass, field
from functools import cache

import httpx2
import openai
from django.conf import settings

from agents.errors import Failure
from tenants import outbound


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    api_key: str = field(repr=False)
    model: str  # for cards that name none; empty to ask the server
    concurrency: int

    def explain(self, error: openai.OpenAIError) -> Failure:
        """Say what went wrong and whether trying again could help, without the key or the server's address."""
        if isinstance(error, openai.APIConnectionError):
            return Failure("The model server could not be reached, or dropped the connection.", retry=True)
        body = getattr(error, "body", None)
        said = str(body.get("message") or body if isinstance(body, dict) else body or error)
        said = (said.replace(self.api_key, "[key]") if len(self.api_key) > 6 else said)[:500]
        if not isinstance(error, openai.APIStatusError):
            return Failure(f"The model server reported an error: {said}", retry=True)
        status = error.status_code
        if status == 401:  # servers quote parts of the key in this message
            return Failure("The model server refused the API key (HTTP 401). Check the key, then retry the run.")
        return Failure(f"The model server answered HTTP {status}: {said}", retry=status in (408, 429) or status >= 500)


@cache
def platform() -> Endpoint:
    return Endpoint(settings.MODEL_URL, settings.MODEL_KEY, settings.MODEL_NAME, settings.MODEL_CONCURRENCY)


_clients: dict[Endpoint, openai.AsyncOpenAI] = {}
_only_models: dict[Endpoint, str] = {}


def client(endpoint: Endpoint) -> openai.AsyncOpenAI:
    if endpoint not in _clients:
        _clients[endpoint] = openai.AsyncOpenAI(
            base_url=endpoint.base_url,
            api_key=endpoint.api_key or "none",
            http_client=outbound.client(None),
            max_retries=0,  # the engine retries, and stores each attempt
            timeout=httpx2.Timeout(None, connect=30),  # the task's own time-out bounds the rest
        )
    return _clients[endpoint]


async def close_clients() -> None:
    await asyncio.gather(*(each.close() for each in _clients.values()))
    _clients.clear()


async def default_model(endpoint: Endpoint) -> str:
    if endpoint.model:
        return endpoint.model
    if endpoint not in _only_models:
        try:
            names = sorted(model.id for model in (await client(endpoint).models.list()).data or [])
        except openai.NotFoundError:
            raise Failure("The model server lists no models. Check OPENAI_BASE_URL, or set TUTTI_MODEL.") from None
        except openai.OpenAIError as error:
            raise endpoint.explain(error) from None
        if len(names) != 1:
            raise Failure(f"Set TUTTI_MODEL to one of the server's models: {', '.join(names) or 'it has none'}.")
        _only_models[endpoint] = names[0]
    return _only_models[endpoint]
