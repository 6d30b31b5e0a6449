"""The clients that reach model servers, and what their errors mean."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2
import openai
from django.conf import settings

from agents.client import Client, TenantClient
from agents.errors import Failure, Kind
from agents.models import PLATFORM
from agents.supply import Endpoint
from tenants import outbound, vault

TRIES = 3
RATE_LIMITED_TRIES = 8
LONGEST_WAIT_SECONDS = 3600


class ProviderFault(Failure):
    """The provider failed, as against refusing what it was sent. Only these count toward its circuit breaker."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message, tries=TRIES, wait=wait)


def key_of(endpoint: Endpoint) -> str:
    try:
        key = settings.MODEL_KEY if endpoint.identity == PLATFORM else vault.reveal(endpoint.sealed_key)
    except vault.Unreadable as error:
        raise Failure(str(error)) from None
    return key or "none"  # given no key, the client would take the platform's from the environment


def connect(endpoint: Endpoint) -> Client:
    """A client for the caller to close."""
    return (Client if endpoint.identity == PLATFORM else TenantClient)(
        endpoint.allowed_networks,
        base_url=endpoint.base_url,
        api_key=key_of(endpoint),
        max_retries=0,  # the engine retries, and stores each attempt
        timeout=httpx2.Timeout(None, connect=30),  # the task's own time-out bounds the rest
    )


_clients: dict[Endpoint, Client] = {}
_only_models: dict[Endpoint, str] = {}


def client(endpoint: Endpoint) -> Client:
    """The shift's lasting client."""
    if endpoint not in _clients:
        _clients[endpoint] = connect(endpoint)
    return _clients[endpoint]


async def close_clients() -> None:
    await asyncio.gather(*(each.close() for each in _clients.values()))
    _clients.clear()


def said_by(error: openai.OpenAIError) -> str:
    body = getattr(error, "body", None)
    return str(body.get("message") or body if isinstance(body, dict) else body or error)


def explain(endpoint: Endpoint, error: openai.OpenAIError) -> Failure:
    """Say what went wrong and whether trying again could help, without the key or the server's address."""
    if isinstance(error.__cause__, outbound.AddressRefused):
        return Failure(f"The provider {endpoint.name}: {error.__cause__}")
    if isinstance(error, openai.APIConnectionError):
        return ProviderFault("The model server could not be reached, or dropped the connection.")
    key = key_of(endpoint)
    said = (said_by(error).replace(key, "[key]") if key != "none" else said_by(error))[:500]
    if not isinstance(error, openai.APIStatusError):
        return ProviderFault(f"The model server reported an error: {said}")
    status = error.status_code
    message, wait = f"The model server answered HTTP {status}: {said}", _retry_after(error.response.headers)
    if status == 401:  # servers quote parts of the key in this message
        return Failure("The model server refused the API key (HTTP 401). Check the key, then retry the run.")
    if status == 402 or "insufficient_quota" in (error.code, error.type):
        return Failure(f"The provider's account has no credit left. Add some, then retry the run. It said: {said}")
    if status == 429:
        return Failure(message, tries=RATE_LIMITED_TRIES, wait=wait, kind=Kind.RATE_LIMIT)
    return ProviderFault(message, wait) if status == 408 or status >= 500 else Failure(message)


def _retry_after(headers: httpx2.Headers) -> float | None:
    value, seconds = headers.get("retry-after", ""), None
    with suppress(ValueError, TypeError):
        seconds = (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    with suppress(ValueError):
        seconds = float(value)
    return None if seconds is None else min(LONGEST_WAIT_SECONDS, max(0, seconds))


async def list_models(endpoint: Endpoint, through: Client) -> list[str]:
    try:
        async with asyncio.timeout(20):
            return sorted(model.id for model in (await through.models.list()).data or [])
    except (openai.NotFoundError, AttributeError, TypeError, ValueError):
        raise Failure("The model server lists no models. Check its address, or name the model.") from None
    except openai.OpenAIError as error:
        raise explain(endpoint, error) from None
    except TimeoutError:
        raise ProviderFault("The model server did not list its models in time.") from None


async def default_model(endpoint: Endpoint) -> str:
    if endpoint.model:
        return endpoint.model
    if endpoint not in _only_models:
        names = await list_models(endpoint, client(endpoint))
        if len(names) != 1:
            setting = f"the model of the provider {endpoint.name}" if endpoint.name else "TUTTI_MODEL"
            raise Failure(f"Set {setting} to one of the server's models: {', '.join(names) or 'it has none'}.")
        _only_models[endpoint] = names[0]
    return _only_models[endpoint]
