"""Every page that the menu links to, and the API's lists, on a large history."""

import re
import time

import httpx2

from benchmarks.wide.calling import Figures, marked, spread
from tests.support.client import Client
from tests.support.installation import Installation

RUNS, SAMPLES = 100_000, 10
SEARCHES = "q=refund", "q=nowhere", "q=无", "q=order=A-777", "status=failed", "status=paused"
OF_RUNS = "", "?status=failed", "?context.order=A-777", "{run}/", "{large}/", "{large}/events/", "{large}/transcript/"
MORE = [
    *("/runs/{run}/", "/runs/{large}/", "/usage/?by=agent"),
    *(f"/runs/?{each}" for each in SEARCHES),
    *(f"/api/v1/runs/{each}" for each in OF_RUNS),
    *(f"/api/v1/{each}/" for each in ("approvals", "agents", "projects", "events")),
]


def pages(site: Installation, api: Client) -> Figures:
    large = api.run(tasks=[marked(f"t{n}", "t 0", *[f"t{n - 10}"] * (n >= 10)) for n in range(100)])
    run = api.run(tasks=[marked(name, "t 0") for name in "abcd"])
    filled = site.run("shell", "-v0", "-c", f"from benchmarks.wide.filling import fill; fill({RUNS})")
    yield "Runs, events", [site.sql(f"SELECT count(*) FROM orchestration_{name}")[0][0] for name in ("run", "event")]
    cookies = {"tutti_session": filled.stdout.strip()}
    with httpx2.Client(base_url=site.url, cookies=cookies, headers=api.headers, timeout=120) as browser:
        linked = set(re.findall(r'<a [^>]*href="(/(?!runs/\w)[\w/]*)"', browser.get("/").text))
        found = {}
        for path in [*sorted(linked), *MORE]:
            times = []
            for _ in range(SAMPLES + 1):
                began = time.monotonic()
                reply = browser.get(path.format(run=run["id"], large=large["id"]), follow_redirects=True)
                times.append(time.monotonic() - began)
                assert reply.is_success, (path, reply.text[:300])
            found[path] = spread(times[1:]) | {"first_ms": round(times[0] * 1000)}
    yield from sorted(found.items(), key=lambda pair: -pair[1]["p95_ms"])
