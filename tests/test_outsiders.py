"""Every route and socket, tried by another tenant's administrator and by a stranger."""

import re
import secrets
from types import SimpleNamespace

import httpx2
import pytest
from django.apps import apps
from django.urls import get_resolver
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from agents.knowledge import actions as knowledge
from agents.knowledge.models import Collection
from agents.models import Budget, Call, Note, Provider
from agents.tools.models import SampleRefund, Service
from approvals.models import Approval, Channel, Policy
from artifacts import actions as artifacts
from artifacts.contents import Content
from orchestration.models import RoutingRule, Run
from platform_site.urls import socket_patterns
from tenants import access, actions
from tenants.models import Invitation, Job, Scoped
from tenants.sites import site as admin_site
from tests.support.client import task
from tests.support.waiting import until

OPEN, OWN, THEIRS = "anyone may read it", "it shows the caller's own tenant", "it names the other tenant's row"

# Each route by its name, with what an outsider must find there. The admin's pages for models are walked separately.
ROUTES = {
    "health": (OPEN, "/health/"),
    "api-schema": (OPEN, "/api/v1/schema/"),
    "api-docs": (OPEN, "/api/v1/docs/"),
    "join": (OPEN, "/join/a-guess/"),
    "login": (OPEN, "/admin/login/"),
    "logout": (OPEN, "/admin/logout/?not-followed"),
    "^api/": (OPEN, "/api/nothing/"),
    "home": (OWN, "/"),
    "index": (OWN, "/admin/"),
    "search": (OWN, "/admin/search/?s=hush&extended=1"),
    "autocomplete": (OWN, "/admin/autocomplete/?app_label=tenants&model_name=apikey&field_name=member"),
    "jsi18n": (OWN, "/admin/jsi18n/"),
    "password_change": (OWN, "/admin/password_change/"),
    "password_change_done": (OWN, "/admin/password_change/done/"),
    "app_list": (OWN, "/admin/agents/"),
    "admin/(?P<url>.*)$": (OWN, "/admin/nothing/"),
    "switch": (THEIRS, "/tenants/{slug}/switch/"),
    "run": (THEIRS, "/runs/{run}/"),
    "run-changes": (THEIRS, "/runs/{run}/changes/?after=0"),
    "run-control": (THEIRS, "/runs/{run}/control/"),
    "run-fork-form": (THEIRS, "/runs/{run}/fork/?task=a"),
    "run-list": (OWN, "/api/v1/runs/"),
    "run-detail": (THEIRS, "/api/v1/runs/{run}/", "/api/v1/runs/{run}/?wait=1"),
    "run-events": (THEIRS, "/api/v1/runs/{run}/events/"),
    **{f"run-{name}": (THEIRS, f"/api/v1/runs/{{run}}/{name}/") for name in ("pause", "resume", "cancel", "retry")},
    "run-fork": (THEIRS, "/api/v1/runs/{run}/fork/"),
    "agent-list": (OWN, "/api/v1/agents/"),
    "agent-detail": (THEIRS, "/api/v1/agents/{name}/"),
    "preset-list": (OWN, "/api/v1/presets/"),
    "preset-detail": (THEIRS, "/api/v1/presets/{name}/"),
    "inbox": (OWN, "/approvals/"),
    "ask-again": (OWN, "/approvals/ask-again/"),
    "approval-standing": (THEIRS, "/approvals/{approval}/standing/"),
    "tenants_auditentry_export": (OWN, *(f"/admin/tenants/auditentry/export.{form}" for form in ("csv", "jsonl"))),
    "approval": (THEIRS, "/approvals/{approval}/"),
    "api-approval-list": (OWN, "/api/v1/approvals/", "/api/v1/approvals/?run={run}"),
    "api-approval-ask-again": (OWN, "/api/v1/approvals/ask-again/"),
    "api-approval-detail": (THEIRS, "/api/v1/approvals/{approval}/"),
    "api-approval-decision": (THEIRS, "/api/v1/approvals/{approval}/decision/"),
    "collection-list": (OWN, "/api/v1/knowledge/collections/"),
    "collection-detail": (THEIRS, "/api/v1/knowledge/collections/{name}/"),
    "document-list": (THEIRS, "/api/v1/knowledge/collections/{name}/documents/"),
    "document-detail": (THEIRS, "/api/v1/knowledge/collections/{name}/documents/{document}/"),
    "document-content": (THEIRS, "/api/v1/knowledge/collections/{name}/documents/{document}/content/"),
    "document-reindex": (THEIRS, "/api/v1/knowledge/collections/{name}/documents/{document}/reindex/"),
    "document-download": (THEIRS, "/knowledge/documents/{document}/content/"),
    "knowledge-search-list": (OWN, "/api/v1/knowledge/search/"),
    "tools_service_import_tools": (THEIRS, "/admin/tools/service/{service}/import/"),
    "projects": (OWN, "/projects/"),
    "project": (THEIRS, "/projects/{project}/"),
    "version": (THEIRS, "/artifacts/{version}/"),
    "version-compare": (THEIRS, "/artifacts/{version}/compare/?with={version}"),
    "version-download": (THEIRS, "/artifacts/{version}/download/"),
    "project-list": (OWN, "/api/v1/projects/"),
    "project-detail": (THEIRS, "/api/v1/projects/{project}/"),
    "project-package": (THEIRS, "/api/v1/projects/{project}/package/"),
    "artifact-list": (OWN, "/api/v1/artifacts/", "/api/v1/artifacts/?project={project}"),
    "artifact-detail": (THEIRS, "/api/v1/artifacts/{version}/"),
    "artifact-content": (THEIRS, "/api/v1/artifacts/{version}/content/"),
    "artifact-compare": (THEIRS, "/api/v1/artifacts/{version}/compare/{version}/"),
}
SOCKETS = {"ws/runs/<uuid:run_id>/", "ws/approvals/", "ws/approvals/count/"}
# What a write needs in order to get as far as the row.
BODIES = {
    "run-fork": {"task": "a"},
    "run-control": {"action": "cancel"},
    "api-approval-decision": {"decision": "approve"},
    "approval": {"decision": "approve"},
    "knowledge-search-list": {"query": "hush"},
}
MODEL_PAGE = re.compile(
    r"admin/(?!password_change)\w+/\w+/(add/|<path:object_id>/(history/|delete/|change/)?|<id>/password/)?$"
)


def routes(patterns, prefix=""):
    for each in patterns:
        if hasattr(each, "url_patterns"):
            yield from routes(each.url_patterns, f"{prefix}{each.pattern}")
        elif not MODEL_PAGE.match(f"{prefix}{each.pattern}"):
            yield each.name or f"{prefix}{each.pattern}"


@pytest.fixture
def victim(team):
    """A tenant with a row of every kind, and a secret that its rows hold."""
    secret, name, api = f"hush {secrets.token_hex(8)}", "private", team.admin.api
    api.post("agents/", json={"name": name, "description": secret}).raise_for_status()
    api.post("presets/", json={"name": name, "description": secret}).raise_for_status()
    run = api.run(secret, tasks=[task("a")], approval=True)
    with team.scope():
        caller = access.system(team.tenant.id)
        project = artifacts.create_project(caller, secret)
        for text in "first", secret:
            version = artifacts.record(
                artifacts.store(project, Content.tree({"a": text.encode()})), "package", producer="x"
            )
        document = knowledge.upload(caller, Collection.objects.create(name=name), "a.txt", secret.encode())
        actions.invite(caller, Invitation(role="viewer"))
        RoutingRule.objects.create(name=secret, workflow="chat")
        Provider.objects.create(name=name, base_url="https://models.example/v1", model=secret)
        Budget.objects.create(kind="month", max_tokens=10**9)
        Note.objects.create(agent=name, user="u", text=secret)
        Policy.objects.create(kind="tool")
        Channel.objects.create(name=secret, enabled=False)
        SampleRefund.objects.create(key="k", order="A-1001", amount=1, reason=secret)
        service = Service.objects.create(name=name, kind="http", address="https://tools.example")
        until(lambda: not Job.objects.exists() and Run.objects.get().shift_id is None)
        ids = {"project": project.pk, "version": version.pk, "document": document.pk, "service": service.pk}
        ids |= {"run": run["id"], "approval": Approval.objects.get().pk, "name": name, "slug": team.tenant.slug}

    def rows():
        with team.scope():
            return {
                each: list(each.objects.order_by("pk").values())
                for each in apps.get_models()
                if issubclass(each, Scoped)
            }

    before = rows()
    yield SimpleNamespace(team=team, secret=secret, ids=ids, rows=before)
    assert rows() == before


@pytest.mark.once
def test_no_route_is_missing_from_the_table():
    assert set(routes(get_resolver().url_patterns)) == set(ROUTES)
    assert {str(each.pattern) for each in socket_patterns} == SOCKETS


def test_every_route(victim, new_team, site):
    outsider, stranger = new_team().admin, httpx2.Client(verify=False)
    for name, (kind, *paths) in ROUTES.items():
        for path in paths:
            url, is_api = site.url + path.format(**victim.ids), path.startswith("/api/")
            body = {"json" if is_api else "data": BODIES.get(name, {})}
            theirs, ours = (each.api if is_api else each.session for each in (outsider, victim.team.admin))
            if kind == THEIRS:  # or a mistyped address would pass
                assert ours.get(url).status_code in (200, 302, 405), url
            for method in ["GET"] if kind == OPEN else ["GET", "POST", "PUT", "PATCH", "DELETE"]:
                sent = {} if method == "GET" else body
                answer, anonymous = theirs.request(method, url, **sent), stranger.request(method, url, **sent)
                assert victim.secret not in answer.text + anonymous.text, (method, url)
                assert victim.team.admin.user.username not in answer.text, (method, url)
                assert answer.status_code in (404, 405) if kind == THEIRS else answer.status_code < 500, (method, url)
                assert kind == OPEN or anonymous.status_code in (302, 401, 403, 405), (method, url)
    stream = {"Accept": "text/event-stream"}
    assert outsider.api.get(f"runs/{victim.ids['run']}/events/", headers=stream).status_code == 404
    assert victim.team.admin.session.get("/api/v1/runs/").status_code == 401  # a cookie is not a key


def test_a_new_run_cannot_point_at_another_tenants_rows(victim, new_team):
    api, ended = new_team().admin.api, victim.ids["run"]
    fields = {"project": str(victim.ids["project"]), "continues": ended, "preset": "private", "agents": ["private"]}
    for field, value in fields.items():
        assert field in api.post("runs/", json={"input": "x", field: value}).json()["errors"]


def test_every_admin_page(victim, new_team):
    theirs, ours = new_team().admin.session, victim.team.admin.session
    for model, model_admin in admin_site._registry.items():
        base = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        if ours.get(base).status_code == 403:  # the platform owner's
            assert [theirs.get(base + page).status_code for page in ("", "add/")] == [403, 403], base
            continue
        assert victim.rows[model], f"Give the victim a {model.__name__}."
        pk = victim.rows[model][0]["id"]
        assert ours.get(f"{base}{pk}/change/").status_code == (404 if model is Call else 200), base
        for page in "change", "history", "delete":
            assert theirs.get(f"{base}{pk}/{page}/").status_code == 404, (base, page)
            assert theirs.post(f"{base}{pk}/{page}/", data={"post": "yes"}).status_code in (403, 404), (base, page)
        pages = [theirs.get(base + page) for page in ("", "?q=hush", "add/")]
        for action in ["delete_selected", *(model_admin.actions or ())]:
            chosen = {"action": getattr(action, "__name__", action), "_selected_action": pk, "index": 0, "post": "yes"}
            pages.append(theirs.post(base, data=chosen))
        for page in pages:
            assert page.status_code < 500, page.url
            assert victim.secret not in page.text, page.url
            assert victim.team.admin.user.username not in page.text, page.url


def test_every_socket(victim, new_team, site):
    outsider, address = new_team().admin, site.url.replace("http", "ws")
    run_socket = f"{address}/ws/runs/{victim.ids['run']}/"

    def by_cookie(url, person, origin):
        headers = {"Cookie": f"tutti_session={person.session.key}"}
        return connect(url, additional_headers=headers, origin=origin, proxy=None)

    with by_cookie(run_socket, victim.team.admin, site.url) as allowed:
        assert "run.start" in allowed.recv(60)
    refused = [
        lambda: outsider.api.socket(f"/ws/runs/{victim.ids['run']}/"),
        lambda: by_cookie(run_socket, outsider, site.url),
        lambda: outsider.api.socket("/ws/nothing/"),
    ]
    for url in run_socket, f"{address}/ws/approvals/", f"{address}/ws/approvals/count/":
        refused.append(lambda url=url: connect(url, proxy=None, origin=site.url))
        for origin in "http://127.0.0.1:1", "https://evil.example", None:
            refused.append(lambda url=url, origin=origin: by_cookie(url, victim.team.admin, origin))
    for attempt in refused:
        with pytest.raises(InvalidStatus, match="403"):
            attempt()
    with outsider.api.socket("/ws/approvals/count/") as socket:
        assert re.findall(r"\d+", socket.recv(60)) == ["0"]
    with outsider.api.socket("/ws/approvals/") as socket:
        socket.send(f'{{"type": "decision", "approval": "{victim.ids["approval"]}", "decision": "approve"}}')
        assert '"status":404' in socket.recv(60)
        own = outsider.api.run(approval=True)
        assert own["id"] in socket.recv(60)  # the first that it is told of
