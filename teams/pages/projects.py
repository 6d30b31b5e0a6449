"""The list of projects, and the page of one."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Max
from django.db.models.functions import Coalesce, Left
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from approvals.models import Approval
from artifacts import actions, lineage
from artifacts.models import PACKAGE, Project, Version
from orchestration import workflows
from orchestration.console import pages
from orchestration.models import ENDED, Run
from teams.pages import standing
from teams.pages.forms import ProjectForm, SourceForm, WorkForm
from tenants.middleware import caller_of
from tenants.models import Role
from tenants.text import clean

PAGE = 100
RUNS_SHOWN = 10


@never_cache
@pages.with_form
def projects(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    form = ProjectForm(request.POST if request.method == "POST" else None)
    if form.is_bound:
        caller.require(Role.OPERATOR)
        if made := form.attempt(lambda: actions.create_project(caller, form.cleaned_data["name"])):
            return redirect(made)
    search = clean(request.GET.get("q", "")).strip()[:200]
    found = Project.objects.filter(name__icontains=search).annotate(
        count=Count("versions"), changed_at=Coalesce(Max("versions__created_at"), "created_at")
    )
    page = Paginator(found.order_by("-changed_at", "pk"), PAGE).get_page(request.GET.get("page"))
    ids = [each.pk for each in page]
    delivered = set(
        Version.objects.filter(project__in=ids, kind=PACKAGE, superseded=False).values_list("project", flat=True)
    )
    going = Run.objects.filter(project__in=ids, workflow__in=workflows.teams).exclude(status__in=ENDED)
    statuses = dict(going.order_by("created_at").values_list("project", "status"))
    rows = [(each, statuses.get(each.pk), each.pk in delivered) for each in page]
    context = {"title": _("Projects"), "page": page, "rows": rows, "search": search, "form": form}
    return pages.show(request, "projects/projects.html", context, 400 if form.errors else 200)


@never_cache
@pages.with_form
def project(request: HttpRequest, project_id: UUID) -> HttpResponse:
    caller = caller_of(request)
    found = get_object_or_404(Project, pk=project_id)
    newest = list(found.versions.filter(superseded=False))
    teams = Run.objects.filter(project=found, workflow__in=workflows.teams).order_by("-created_at")
    runs = list(teams.only("status", "workflow", "created_at").annotate(opening=Left("input", 200))[:RUNS_SHOWN])
    posted, uploads = request.method == "POST", "upload" in request.POST
    work = WorkForm(request.POST if posted and not uploads else None, found, {each.kind for each in newest})
    source = SourceForm(request.POST, request.FILES) if uploads else SourceForm()
    if posted:
        caller.require(Role.OPERATOR)
        if version := source.attempt(lambda: source.upload(caller, found)):
            messages.success(request, _("The code is stored as %(version)s.") % {"version": version})
        if version or work.attempt(lambda: work.start(caller)):
            return redirect(found)
    current = {each.kind: each for each in newest if not each.stale}
    versions = found.versions.prefetch_related("upstream", "feedback").order_by("-created_at", "-revision")
    page = Paginator(versions, PAGE).get_page(request.GET.get("page"))
    context = {
        "title": _("Project"),
        "project": found,
        "current": list(current.values()),
        "package": next((each for each in newest if each.kind == PACKAGE), None),
        "criteria": standing.criteria(current),
        "page": page,
        "picture": lineage.draw(list(page)),
        "runs": runs,
        "work": work,
        "source": source,
    }
    status = 400 if work.errors or source.errors else 200
    return pages.show(request, "projects/project.html", context | (_latest(runs[0]) if runs else {}), status)


def _latest(run: Run) -> dict[str, Any]:
    gates = Approval.objects.filter(run_id=run.id, status=Approval.Status.PENDING).only("title", "expires_at")
    return {"run": run, "going": run.status not in ENDED, "stages": standing.stages(run), "gates": gates}
