"""Hooks that schemathesis loads, in its own process. They run on each request just before it is sent."""

import json
import os
import re
from itertools import count

import schemathesis
from schemathesis.core.parameters import ParameterLocation
from schemathesis.generation.meta import TestPhase

ROWS = json.loads(os.environ["FUZZ_ROWS"])  # real path parameters, by how a path starts
RECEIVER = os.environ["FUZZ_RECEIVER"]
ADDRESS = re.compile("url|address|endpoint", re.IGNORECASE)

_requests = count()


def _on_loopback(value, name=""):
    """Tutti may connect to any public address that a tenant gives it, so no generated one may reach it."""
    if isinstance(value, dict):
        return {key: _on_loopback(inner, str(key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [_on_loopback(inner, name) for inner in value]
    if isinstance(value, str) and value and ADDRESS.search(name):
        return f"{RECEIVER}/".ljust(len(value), "x")  # one that was too long stays so
    if isinstance(value, str | bytes) and not name and ADDRESS.search(repr(value)):  # a whole body that is not JSON yet
        return value[:0]
    return value


@schemathesis.hook
def before_call(context, case, kwargs):
    if (body := _on_loopback(case.body)) != case.body:
        case.body = body
    # A generated id finds nothing, so most requests get real ones, unless the id is what is meant to be wrong.
    path = case.meta and case.meta.components.get(ParameterLocation.PATH)
    free = path and path.mode.is_positive and case.meta.phase.name != TestPhase.STATEFUL
    if free and case.path_parameters and case.method.upper() != "DELETE" and next(_requests) % 4:
        real = ROWS.get(case.path.split("/")[3], {})
        case.path_parameters = {name: real.get(name, value) for name, value in case.path_parameters.items()}
        if case.meta.generation.mode.is_positive and isinstance(case.body, dict) and "name" in case.body.keys() & real:
            case.body = case.body | {"name": real["name"]}  # renamed, it would be lost to later requests
