from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import Count, Max
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from artifacts import comparing, downloads, lineage
from artifacts.contents import Format
from artifacts.errors import Damaged, StoreUnavailable
from artifacts.models import PACKAGE, Project, Version
from tenants.errors import Invalid, NotFound
from tenants.middleware import caller_of
from tenants.sites import site
from tenants.text import clean

PAGE = 100
LARGEST_SHOWN = 2**19
MOST_LINES_SHOWN = 10_000
DIFF_STYLES = {"+": "added", "-": "removed", "@": "hunk", "\\": "hunk"}


def _show(request: HttpRequest, name: str, context: dict[str, Any], status: int = 200) -> HttpResponse:
    return render(request, f"artifacts/{name}.html", site.each_context(request) | context, status=status)


def _version(request: HttpRequest, version_id: UUID) -> Version:
    caller_of(request)
    return get_object_or_404(Version.objects.select_related("project"), pk=version_id)


@never_cache
@require_safe
def projects(request: HttpRequest) -> HttpResponse:
    caller_of(request)
    search = clean(request.GET.get("q", "")).strip()[:200]
    found = Project.objects.filter(name__icontains=search).annotate(
        count=Count("versions"), changed_at=Coalesce(Max("versions__created_at"), "created_at")
    )
    page = Paginator(found.order_by("-changed_at", "pk"), PAGE).get_page(request.GET.get("page"))
    packages = Version.objects.filter(project__in=[each.pk for each in page], kind=PACKAGE, stale=False)
    delivered = set(packages.values_list("project", flat=True))
    return _show(request, "projects", {"title": "Projects", "page": page, "search": search, "delivered": delivered})


@never_cache
@require_safe
def project(request: HttpRequest, project_id: UUID) -> HttpResponse:
    caller_of(request)
    found = get_object_or_404(Project, pk=project_id)
    versions = found.versions.prefetch_related("upstream", "feedback").order_by("-created_at", "-revision")
    page = Paginator(versions, PAGE).get_page(request.GET.get("page"))
    context = {"project": found, "page": page, "picture": lineage.draw(list(page)), "package": found.current(PACKAGE)}
    return _show(request, "project", {"title": "Project", **context})


@never_cache
@require_safe
def version(request: HttpRequest, version_id: UUID) -> HttpResponse:
    found = _version(request, version_id)
    others = list(found.project.versions.filter(kind=found.kind).exclude(pk=found.pk).order_by("-revision"))
    context = {
        "title": str(found),
        "version": found,
        "others": others,
        "previous": next((other for other in others if other.revision < found.revision), None),
        "relatives": {
            "Built on": found.upstream.all(),
            "Prompted by": found.feedback.all(),
            "Used by": found.downstream.all(),
        },
    }
    try:
        return _show(request, "version", context | _content(found, request.GET.get("path")))
    except (Damaged, StoreUnavailable) as error:  # who made it, and from what, is still worth showing
        return _show(request, "version", context | {"fault": str(error)}, error.status)


def _content(version: Version, path: str | None) -> dict[str, Any]:
    if version.format != Format.TREE:
        return _preview(version.read())
    files = version.read_files()
    if path is None:
        if not files:
            return {"omitted": "It has no files."}
        path = "README.md" if "README.md" in files else min(files)
    if path not in files:
        raise NotFound(f"{version} has no file {path[:200]!r}.")
    folders: dict[str, list[tuple[str, str]]] = {}
    for each in files:
        folder, _, name = each.rpartition("/")
        folders.setdefault(folder, []).append((name, each))
    return {"folders": sorted(folders.items()), "path": path, **_preview(files[path])}


def _preview(data: bytes) -> dict[str, Any]:
    if len(data) > LARGEST_SHOWN or data.count(b"\n") > MOST_LINES_SHOWN:
        return {"omitted": "It is too large to show here. Download it instead."}
    text = comparing.as_text(data)
    if not text:
        return {"omitted": "It is not text. Download it instead." if data else "It is empty."}
    return {"text": text, "lines": text.replace("\r\n", "\n").removesuffix("\n").split("\n")}


@never_cache
@require_safe
def compare(request: HttpRequest, version_id: UUID) -> HttpResponse:
    try:
        other_id = UUID(request.GET.get("with", ""))
    except ValueError:
        raise Invalid.field("with", "Give the id of the version to compare with.") from None
    old, new = sorted((_version(request, each) for each in (version_id, other_id)), key=lambda each: each.created_at)
    changes = [
        (change, [(DIFF_STYLES.get(line[0], ""), line) for line in change.diff.split("\n") if line])
        for change in comparing.changes(old, new)
    ]
    return _show(request, "compare", {"title": "Comparison", "old": old, "new": new, "changes": changes})


@require_safe
def download(request: HttpRequest, version_id: UUID) -> HttpResponse:
    return downloads.response(_version(request, version_id), request.GET.get("path"))
