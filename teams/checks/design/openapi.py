"""An OpenAPI 3 document."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any
from urllib.parse import unquote

import yaml
from jsonschema.exceptions import ValidationError, best_match
from openapi_spec_validator import OpenAPIV30SpecValidator, OpenAPIV31SpecValidator, OpenAPIV32SpecValidator

from teams.checks.design.parts import Api, Endpoint, Rejected

VALIDATORS = {"3.0": OpenAPIV30SpecValidator, "3.1": OpenAPIV31SpecValidator, "3.2": OpenAPIV32SpecValidator}
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
REFERRING = ("$ref", "$dynamicRef", "$recursiveRef", "$id")


def parse(source: str | Mapping[str, Any]) -> Api:
    document = _load(source)
    version = document.get("openapi") if isinstance(document, dict) else None
    if not isinstance(version, str) or version[:3] not in VALIDATORS:
        raise Rejected(['It must be an object with `openapi: "3.0.3"` or `openapi: "3.1.0"`, `info` and `paths`.'])
    # References come first, as the validator would fetch any address or file that one names.
    errors = list(_bad_references(document, document, "")) or _validate(document, version[:3])
    if errors:
        raise Rejected(errors)
    paths = {path: item for path, item in document.get("paths", {}).items() if path.startswith("/")}
    endpoints = [
        Endpoint(method.upper(), path)
        for path, item in paths.items()
        for method in (_follow(document, item["$ref"]) | item if "$ref" in item else item)
        if method in METHODS
    ]
    return Api(tuple(endpoints), _base_path(document))


def _load(source: str | Mapping[str, Any]) -> Any:
    try:
        parsed = _decode(source) if isinstance(source, str) else dict(source)
        # YAML reads `200:` as a number, and a date as a date.
        return json.loads(json.dumps(parsed, default=str), object_hook=_without_patterns)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise Rejected([f"It is not valid YAML or JSON: {' '.join(str(error).split())[:400]}"]) from None


def _without_patterns(part: dict[str, Any]) -> dict[str, Any]:
    """The validator would try them on default values, which can take for ever and cannot be interrupted."""
    part.pop("patternProperties", None)
    if isinstance(part.get("pattern"), str):
        del part["pattern"]
    return part


def _decode(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        # A few lines of aliases can stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
            raise Rejected(["It uses a YAML alias. Share a definition with `$ref` instead."]) from None
        return yaml.safe_load(text)


def _bad_references(document: Any, value: Any, place: str) -> Iterator[str]:
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        if not isinstance(child, str):
            yield from _bad_references(document, child, f"{place}.{key}".lstrip("."))
        elif key in REFERRING or (place.endswith("discriminator.mapping") and not re.fullmatch(r"[\w.-]+", child)):
            if not child.startswith("#/"):
                yield f"At {place}: {child[:200]!r} is outside the document. Refer only to `#/components/...`."
            elif not isinstance(_follow(document, child), dict):
                yield f"At {place}: {child[:200]!r} is not defined."


def _follow(document: Any, pointer: str) -> Any:
    for part in unquote(pointer).split("/")[1:]:
        children = {str(at): each for at, each in enumerate(document)} if isinstance(document, list) else document
        document = children.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(children, dict) else None
    return document


def _validate(document: dict[str, Any], version: str) -> list[str]:
    errors: list[str] = []
    try:
        for error in islice(VALIDATORS[version](document).iter_errors(), 50):
            errors.append(_explain(error))
    except RecursionError:
        raise
    except Exception as error:  # after reporting a wrong shape, the validator goes on and trips over it
        return errors or [f"It cannot be checked: {str(error)[:300]}"]
    return errors


def _explain(error: ValidationError) -> str:
    # Nearly everything may be a reference instead, and "'$ref' is required" is never the help that is needed.
    while causes := [cause for cause in error.context or () if "'$ref' is a required" not in cause.message]:
        error = best_match(causes)
    place = ".".join(map(str, error.absolute_path))
    message = error.message if len(error.message) < 300 else f"{error.message[:100]} … {error.message[-200:]}"
    return f"At {place}: {message}" if place else message


def _base_path(document: dict[str, Any]) -> str:
    server = (document.get("servers") or [{}])[0]
    url = server.get("url", "")
    for name, variable in server.get("variables", {}).items():
        url = url.replace(f"{{{name}}}", variable["default"])
    return re.sub(r"^([^/]*//)?[^/]*", "", url).rstrip("/")
