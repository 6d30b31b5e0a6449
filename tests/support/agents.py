"""Setting up what agents work with. A test module takes the fixture `theirs` from here."""

import html
import re

import pytest

from agents.models import Call, Provider
from tenants.models import AuditEntry, Tenant
from tests.support.scripted import ScriptedModel
from tests.support.waiting import until

PROVIDERS = "/admin/agents/provider/"
KEY = "sk-tenant-7c1e90"


@pytest.fixture
def theirs():
    """A tenant's own model server."""
    server = ScriptedModel()
    yield server
    server.close()


def allow_loopback(team):
    Tenant.objects.filter(pk=team.tenant.pk).update(allowed_networks="127.0.0.1")


def provider_form(url, prices=(), **fields):
    form = {"name": "ours", "base_url": url, "api_key": KEY, "model": "scripted", "concurrency": 50, "is_default": "on"}
    form |= {"prices-TOTAL_FORMS": len(prices), "prices-INITIAL_FORMS": 0}
    for number, price in enumerate(prices):
        form |= {f"prices-{number}-{name}": value for name, value in price.items()}
    return form | fields


def add_provider(team, server, **fields):
    allow_loopback(team)
    form = provider_form(server.url, **fields)
    saved(team.admin.session.post(f"{PROVIDERS}add/", data=form))
    with team.scope():
        return Provider.objects.get(name=form["name"])


def text_of(response):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", response.text)).split())


def saved(response):
    assert response.status_code == 302, text_of(response)


def edit(api, name="assistant", **fields):
    response = api.patch(f"agents/{name}/", json=fields)
    assert response.status_code == 200, response.text


def gate(api, run):
    """The run's one pending request."""
    [approval] = until(lambda: api.get("approvals/", params={"run": run["id"], "status": "pending"}).json()["results"])
    return approval


def decide(api, run, decision="approve", **ballot):
    """Decide at the run's gate, and give the run once it has settled again."""
    api.post(f"approvals/{gate(api, run)['id']}/decision/", json={"decision": decision, **ballot}).raise_for_status()
    return api.wait(run)


def upload(api, collection, text, name="notes.md"):
    api.post("knowledge/collections/", json={"name": collection})
    documents = f"knowledge/collections/{collection}/documents/"
    link = f"{documents}{api.post(documents, files={'file': (name, text.encode())}).raise_for_status().json()['id']}/"
    until(lambda: api.get(link).json()["status"] == "ready")
    return link


def ledger(team, **where):
    with team.scope():
        return list(Call.objects.filter(**where).order_by("pk"))


def audited(team, prefix):
    with team.scope():
        return list(AuditEntry.objects.filter(action__startswith=prefix).order_by("created_at"))
