"""Handing content to a browser or a program. Models wrote it, so it must never run as a page of this site."""

from pathlib import PurePosixPath

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from artifacts.contents import Format
from artifacts.models import Version
from tenants.errors import NotFound

TYPES: dict[str, tuple[str, str]] = {
    Format.MARKDOWN: ("md", "text/markdown; charset=utf-8"),
    Format.JSON: ("json", "application/json"),
    Format.TEXT: ("txt", "text/plain; charset=utf-8"),
    Format.TREE: ("zip", "application/zip"),
}


def response(version: Version, path: str | None = None) -> HttpResponse:
    """The whole version, or one file of a tree."""
    if path is None:
        suffix, media_type = TYPES[version.format]
        suffix = "patch" if version.format == Format.TEXT and version.kind.endswith("patch") else suffix
        stem = f"{slugify(version.project.name)[:50]}-{version.kind}-{version.number}{'-stale' * version.stale}"
        return _attachment(version, version.read(), f"{stem.lstrip('-')}.{suffix}", media_type)
    files = version.read_files() if version.format == Format.TREE else {}
    if path not in files:
        raise NotFound(f"{version} has no file {path[:200]!r}.")
    return _attachment(version, files[path], PurePosixPath(path).name, "application/octet-stream")


def _attachment(version: Version, data: bytes, name: str, media_type: str) -> HttpResponse:
    headers = {
        "Content-Disposition": content_disposition_header(True, name),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
        "Tutti-Stale": "true" if version.stale else "false",
    }
    return HttpResponse(data, content_type=media_type, headers=headers)
