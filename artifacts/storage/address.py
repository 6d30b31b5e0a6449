"""Reading TUTTI_S3_URL. It holds a secret, so no error quotes any part of it."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from artifacts.errors import StoreUnavailable

FORM = "https://KEY:SECRET@host[:port]/bucket[/prefix][?region=NAME&lock_days=N]"
LONGEST_LOCK = 36_500


@dataclass(frozen=True, slots=True)
class Address:
    endpoint: str
    secure: bool
    bucket: str
    prefix: str
    region: str | None
    lock_days: int
    access_key: str = field(repr=False)
    secret_key: str = field(repr=False)


def wrong(fault: str) -> StoreUnavailable:
    return StoreUnavailable(f"TUTTI_S3_URL {fault}. Its form is {FORM}.")


def parse(url: str) -> Address:
    scheme, _, rest = url.partition("://")
    credentials, _, place = rest.rpartition("@")  # not by urlsplit, as secrets often hold a bare slash
    access_key, _, secret_key = credentials.partition(":")
    if not (access_key and secret_key):
        raise wrong("needs a key and a secret")
    try:
        parts = urlsplit(f"//{place}")
    except ValueError:
        raise wrong("has no valid host") from None
    bucket, _, prefix = parts.path.strip("/").partition("/")
    if not (parts.netloc and bucket):
        raise wrong("needs a host and a bucket")
    options = dict(parse_qsl(parts.query, keep_blank_values=True))
    region, days = options.pop("region", None), options.pop("lock_days", "0")
    if options:
        raise wrong("has an option other than region and lock_days")
    if not days.isdecimal() or int(days) > LONGEST_LOCK:
        raise wrong(f"needs lock_days to be a whole number up to {LONGEST_LOCK}")
    return Address(
        endpoint=parts.netloc,
        secure=scheme == "https",
        bucket=bucket,
        prefix=prefix and f"{prefix}/",
        region=region,
        lock_days=int(days),
        access_key=unquote(access_key),
        secret_key=unquote(secret_key),
    )
