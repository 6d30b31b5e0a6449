"""Checking the token in which an OpenID Connect provider says who a person is."""

from contextlib import suppress
from typing import Any

import jwt
from django.conf import settings
from django.utils.crypto import constant_time_compare

from tenants.text import clean

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
CLOCK_SKEW_SECONDS = 60


def verified(token: str, keys: dict[str, Any], issuer: str, nonce: str) -> dict[str, Any]:
    """The token's claims, or a ValueError that says what is wrong with it."""
    try:
        claims = jwt.decode(
            token,
            _signer(token, keys),
            ALGORITHMS,
            options={"require": ["exp", "iat", "sub", "nonce"]},
            audience=settings.OIDC_CLIENT_ID,
            issuer=issuer,
            leeway=CLOCK_SKEW_SECONDS,
        )
    except jwt.PyJWTError as error:
        raise ValueError(error) from None
    audiences = [claims["aud"]] if isinstance(claims["aud"], str) else claims["aud"]
    if set(audiences if "azp" not in claims else [str(claims["azp"])]) != {settings.OIDC_CLIENT_ID}:
        raise ValueError("The token was issued to another client.")
    if not constant_time_compare(claims["nonce"], nonce):
        raise ValueError("The token's nonce is not the one that was sent.")
    if not 0 < len(claims["sub"]) <= 255 or claims["sub"] != clean(claims["sub"]):
        raise ValueError("The token's subject is not text of 1 to 255 characters.")
    return claims


def _signer(token: str, keys: dict[str, Any]) -> jwt.PyJWK:
    header = jwt.get_unverified_header(token)
    named, algorithm, published = header.get("kid"), header.get("alg"), keys.get("keys")
    if algorithm not in ALGORITHMS:
        raise ValueError(f"The token's algorithm, {algorithm!r}, is not one with a public key.")
    for key in published if isinstance(published, list) else ():
        if isinstance(key, dict) and key.get("use") != "enc" and named in (None, key.get("kid")):
            # A key need not name its algorithm, and PyJWT would then allow RS256 alone.
            with suppress(jwt.InvalidKeyError):  # keys of different types may share an id
                return jwt.PyJWK(key, key.get("alg", algorithm))
    raise ValueError(f"It does not publish the key {named!r}, which signed the token.")
