"""Does the code serve the API's paths, with their methods, and no others?"""

import re
from collections.abc import Callable, Iterator

from teams.checks.conformance import names
from teams.checks.conformance.findings import Finding, Severity
from teams.checks.conformance.inventory import ANY_METHOD, UNKNOWN, Inventory, Route
from teams.checks.design import Api, Endpoint

PARAMETER = re.compile(r"\{[^/]{0,200}\}")
IMPLIED = ("HEAD", "OPTIONS")


def review(api: Api, code: Inventory) -> Iterator[Finding]:
    if not api.endpoints:
        return
    explained: set[Route] = set()
    for endpoint in api.endpoints:
        paths = (endpoint.path, api.base_path + endpoint.path)
        matches = [
            [route for route in code.routes if any(same(route.path, path) for path in paths)]
            for same in (_same, _same_but_for_style, _could_be)
        ]
        same, restyled, possible = ([route for route in routes if _serves(route, endpoint)] for routes in matches)
        explained.update(same or restyled or possible)
        if same:
            continue
        if restyled:
            message = f"{endpoint} is spelled {restyled[0].path} in the code."
            yield Finding.of(Severity.NOTE, "endpoint", message, restyled[0].at)
        elif possible:
            message = f"{endpoint} may be served here, at a path that is only known when the code runs."
            yield Finding.of(Severity.NOTE, "endpoint", message, possible[0].at)
        elif others := matches[1]:
            methods = ", ".join(sorted({route.method for route in others}))
            message = f"{endpoint} is in the API, and the code serves that path only for {methods}."
            yield Finding.of(Severity.MAJOR, "endpoint", message, others[0].at)
        else:
            yield _unrouted(endpoint, paths, code)
    for route in code.routes:
        if route not in explained and route.method not in IMPLIED:
            served = f"{route.method} {route.path.replace(UNKNOWN, '…')}".removeprefix(f"{ANY_METHOD} ")
            yield Finding.of(
                Severity.MINOR, "endpoint", f"The code serves {served}, which is not in the API.", route.at
            )


def _serves(route: Route, endpoint: Endpoint) -> bool:
    return route.method in (ANY_METHOD, endpoint.method) or (route.method, endpoint.method) == ("GET", "HEAD")


def _shape(path: str, spell: Callable[[str], str] = str) -> list[str]:
    return ["{}" if part == "{}" else spell(part) for part in PARAMETER.sub("{}", path).split("/")]


def _same(written: str, designed: str) -> bool:
    return _shape(written) == _shape(designed)


def _same_but_for_style(written: str, designed: str) -> bool:
    return _shape(written.rstrip("/"), names.styleless) == _shape(designed.rstrip("/"), names.styleless)


def _could_be(written: str, designed: str) -> bool:
    if UNKNOWN not in written:
        return False
    known = PARAMETER.sub("{}", written).split(UNKNOWN)
    pattern = ".*".join(re.escape(part.strip("/")) for part in (known[0], known[-1]))
    return bool(re.fullmatch(pattern, PARAMETER.sub("{}", designed).strip("/")))


def _unrouted(endpoint: Endpoint, paths: tuple[str, ...], code: Inventory) -> Finding:
    """A service on a bare HTTP server compares paths itself, and parsing cannot tell for which methods."""
    stems = {names.styleless(path.partition("{")[0]) for path in paths}
    for text, at in code.path_strings.items() if not code.routes else ():
        if names.styleless(re.split(r"[<({\[\\]", text)[0]) in stems:
            message = f"{endpoint} seems to be routed by hand, so its method was not checked."
            return Finding.of(Severity.NOTE, "endpoint", message, at)
    return Finding(Severity.MAJOR, "endpoint", f"{endpoint} is in the API, and the code has no route for it.")
