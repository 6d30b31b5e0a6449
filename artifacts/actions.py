"""Saving an output takes two calls, so that no transaction waits for the store:

blob = actions.store(project, Content.tree(files))  # in a thread
code = actions.record(blob, "code", producer="developer", upstream=[design.id], run_id=run_id, step="code")
"""

import re
from collections.abc import Iterable
from uuid import UUID

from django.db import transaction

from artifacts import archives, storage
from artifacts.contents import Blob, Content
from artifacts.models import SOURCE, Project, Version
from tenants import audit
from tenants.access import Caller
from tenants.errors import Invalid, NotFound, TooLarge
from tenants.models import Role
from tenants.text import clean

LARGEST = 256 * 2**20  # content is read whole, to check its hash before any of it is used
KIND = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


def create_project(caller: Caller, name: str) -> Project:
    """Names need not be unique. A workflow calls this as `access.system(tenant_id)`."""
    caller.require(Role.OPERATOR)
    name = " ".join(clean(name).split())
    if not 0 < len(name) <= 200:
        raise Invalid.field("name", "A project needs a name of 1 to 200 characters.")
    project = Project(name=name)
    audit.save(caller, project)
    return project


def upload_source(caller: Caller, project: Project, data: bytes) -> Version:
    """Make a zip or tar file the project's existing code. Slow: call it outside any transaction.

    The same files again give the same version, so a repeated request makes nothing stale.
    """
    caller.require(Role.OPERATOR)
    files = archives.read(data)
    blob = store(project, Content.tree(files))
    with transaction.atomic():
        if not Project.objects.select_for_update(no_key=True).filter(pk=project.pk).first():
            storage.erase(f"{project.tenant_id}/{project.pk}")  # its tenant was deleted while this was being stored
            raise NotFound("There is no such project.")
        if (current := project.current(SOURCE)) and current.digest == blob.digest:
            return current
        version = record(blob, SOURCE, producer=caller.name)
        audit.record(caller, "source.uploaded", project, version=version.number, files=len(files), sha256=blob.digest)
    return version


def store(project: Project, content: Content) -> Blob:
    """Put the bytes in the store for good. Slow: call it from a thread, outside any transaction.

    It makes no query and is safe to repeat. Raises `StoreUnavailable` or `TooLarge`.
    """
    size = len(content.data)
    if size > LARGEST:
        raise TooLarge(f"An artifact may have {LARGEST:,} bytes, and this one has {size:,}.")
    blob = Blob(project.tenant_id, project.pk, content.format, storage.digest(content.data), size)
    storage.put(blob.key, content.data)
    return blob


@transaction.atomic
def record(
    blob: Blob,
    kind: str,
    *,
    producer: str,
    upstream: Iterable[UUID | str] = (),
    feedback: Iterable[UUID | str] = (),
    run_id: UUID | None = None,
    step: str = "",
    trace_id: str = "",
) -> Version:
    """Make stored content the next version of `kind`, and mark what was built on the earlier ones stale.

    Quick: call it in the tenant's scope, inside the transaction that stores the step's result. It holds the
    project's row until that commits. A run's step makes one version of a kind: called again, it returns that one.

    `upstream` has the ids of the versions that this one must agree with. It is stale as soon as one of them is stale
    or superseded, from birth if need be. `feedback` has those that only prompted it, such as the failed test report
    behind a fix: they show in the lineage, and never make it stale.

    `trace_id` defaults to the run's id in hex. Raises `Invalid` for an id that is not in the project.
    """
    if not KIND.fullmatch(kind):
        raise Invalid.field(
            "kind", f"{kind[:60]!r} is not up to 50 lower-case letters, digits, hyphens or underscores."
        )
    if run_id and not step:
        raise Invalid.field("step", "A run's version needs the name of its step, or a replay could not find it.")
    project = Project.objects.select_for_update(no_key=True).filter(pk=blob.project_id).first()
    if project is None:
        raise NotFound("There is no such project.")
    same_kind = project.versions.filter(kind=kind)
    if run_id and (made := same_kind.filter(run_id=run_id, step=step).first()):
        return made
    sources, prompts = _find(project, "upstream", upstream), _find(project, "feedback", feedback)
    _refuse_own_descent(kind, sources)
    _supersede(project, kind)
    version = Version.objects.create(
        project=project,
        kind=kind,
        revision=same_kind.count(),
        format=blob.format,
        digest=blob.digest,
        size=blob.size,
        producer=clean(producer)[:150],
        run_id=run_id,
        step=step,
        trace_id=trace_id or (run_id.hex if run_id else ""),
        stale=any(source.stale or source.superseded for source in sources),
    )
    version.upstream.add(*sources)
    version.feedback.add(*prompts)
    return version


def _find(project: Project, field: str, ids: Iterable[UUID | str]) -> list[Version]:
    try:
        wanted = {UUID(str(each)) for each in ids}
    except ValueError:
        raise Invalid.field(field, "Versions are named by their ids.") from None
    found = project.versions.in_bulk(wanted)
    if missing := wanted - found.keys():
        raise Invalid.field(field, f"The project has no version {min(missing)}.")
    return list(found.values())


def _refuse_own_descent(kind: str, sources: list[Version]) -> None:
    """Such a version would make itself stale, and so would every attempt to replace it."""
    while sources:
        if replaced := next((source for source in sources if source.kind == kind), None):
            advice = "Name it, or what was built on it, as feedback instead."
            raise Invalid.field("upstream", f"A new {kind} cannot be built on {replaced}, which it replaces. {advice}")
        sources = list(Version.objects.filter(downstream__in=sources).distinct())


def _supersede(project: Project, kind: str) -> None:
    reached = list(project.versions.filter(kind=kind, superseded=False).values_list("pk", flat=True))
    Version.objects.filter(pk__in=reached).update(superseded=True)
    # Whatever lies below a stale version is stale already, so the walk can stop there.
    while reached := list(Version.objects.filter(upstream__in=reached, stale=False).values_list("pk", flat=True)):
        Version.objects.filter(pk__in=reached).update(stale=True)
