"""The client's side of OpenID Connect's code flow, with the one provider that the platform owner has named."""

import hashlib
import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypedDict
from urllib.parse import quote_plus

import httpx2
import pydantic
from django.conf import settings
from django.core.cache import cache
from django.utils.http import urlsafe_base64_encode
from django.utils.translation import gettext as _

from tenants import links
from tenants.errors import Unavailable
from tenants.text import clean

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 5
DISCOVERY_SECONDS = 300
LIFE_SECONDS = 600


class Provider(pydantic.BaseModel):
    issuer: str
    authorization_endpoint: pydantic.HttpUrl
    token_endpoint: pydantic.HttpUrl
    jwks_uri: pydantic.HttpUrl
    userinfo_endpoint: pydantic.HttpUrl | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]

    @pydantic.field_validator("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
    @classmethod
    def _encrypted(cls, address: pydantic.HttpUrl | None) -> pydantic.HttpUrl | None:
        if address and address.scheme == "http" and settings.OIDC_ISSUER.startswith("https:"):
            raise ValueError("Must start with https://, as the issuer does")
        return address


class Flow(TypedDict):
    """What the session keeps while the person is at the provider."""

    state: str
    nonce: str
    verifier: str
    until: float


class Proof(TypedDict):
    """Who the provider says that the person is."""

    issuer: str
    subject: str
    label: str
    email: str  # empty unless the provider has verified it
    until: float


@contextmanager
def _asking() -> Iterator[httpx2.Client]:
    try:
        with httpx2.Client(timeout=TIMEOUT_SECONDS) as client:
            yield client
    except (httpx2.HTTPError, ValueError) as error:
        log.warning("Single sign-on with %s failed: %s", settings.OIDC_ISSUER, error)
        raise Unavailable(_("Single sign-on failed. The platform owner can find the cause in the log.")) from None


def _object(response: httpx2.Response) -> dict[str, Any]:
    if not (response.is_success and isinstance(body := response.json(), dict)):
        raise ValueError(f"{response.url} answered HTTP {response.status_code}: {response.text[:200]!r}")
    return body


def _provider(client: httpx2.Client) -> Provider:
    address = f"{settings.OIDC_ISSUER}/.well-known/openid-configuration"
    if (provider := cache.get(address)) is None:
        provider = Provider.model_validate(_object(client.get(address)))
        if provider.issuer.rstrip("/") != settings.OIDC_ISSUER:
            raise ValueError(f"It calls itself {provider.issuer!r}. Set TUTTI_OIDC_ISSUER to that.")
        cache.set(address, provider, DISCOVERY_SECONDS)
    return provider


def begin() -> tuple[Flow, str]:
    """A new flow, and the address at the provider to send the person to."""
    state, nonce, verifier = (secrets.token_urlsafe(32) for _each in range(3))
    query = {
        "response_type": "code",
        "scope": "openid profile email",
        "client_id": settings.OIDC_CLIENT_ID,
        "redirect_uri": links.to("sso-return"),
        "state": state,
        "nonce": nonce,
        "code_challenge": urlsafe_base64_encode(hashlib.sha256(verifier.encode()).digest()),
        "code_challenge_method": "S256",
    }
    with _asking() as client:
        address = httpx2.URL(str(_provider(client).authorization_endpoint)).copy_merge_params(query)
    return Flow(state=state, nonce=nonce, verifier=verifier, until=time.time() + LIFE_SECONDS), str(address)


def finish(flow: Flow, code: str) -> Proof:
    with _asking() as client:
        provider = _provider(client)
        tokens = _redeem(client, provider, code, flow["verifier"])
        # Fetched each time, so that a provider may change its keys whenever it likes.
        keys = _object(client.get(str(provider.jwks_uri)))
        # PyJWT is slow to import, and every process that makes a link imports this module.
        verified = import_module("tenants.accounts.id_tokens").verified
        claims = verified(tokens.get("id_token", ""), keys, provider.issuer, flow["nonce"])
        if "email" not in claims:
            claims = _profile(client, provider, tokens.get("access_token"), claims["sub"]) | claims
    email = clean(str(claims.get("email") or ""))
    return Proof(
        issuer=claims["iss"],
        subject=claims["sub"],
        label=clean(str(claims.get("preferred_username") or email or claims["sub"]))[:150],
        email=email if claims.get("email_verified") is True and len(email) <= 254 else "",
        until=time.time() + LIFE_SECONDS,
    )


def _profile(client: httpx2.Client, provider: Provider, access_token: object, subject: str) -> dict[str, Any]:
    """A provider may keep the name and address out of the ID token. Signing in does not depend on them."""
    if provider.userinfo_endpoint:
        with suppress(httpx2.HTTPError, ValueError):
            headers = {"Authorization": f"Bearer {access_token}"}
            profile = _object(client.get(str(provider.userinfo_endpoint), headers=headers))
            if profile.get("sub") == subject:
                return profile
    return {}


def _redeem(client: httpx2.Client, provider: Provider, code: str, verifier: str) -> dict[str, Any]:
    name, secret = settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET
    form = {
        "grant_type": "authorization_code",
        "code": code,
        "code_verifier": verifier,
        "redirect_uri": links.to("sso-return"),
    }
    if secret and "client_secret_basic" in provider.token_endpoint_auth_methods_supported:
        auth = httpx2.BasicAuth(quote_plus(name), quote_plus(secret))
    else:
        auth = None
        form |= {"client_id": name} | ({"client_secret": secret} if secret else {})
    request = client.build_request("POST", str(provider.token_endpoint), data=form)
    return _object(client.send(request, auth=auth))
