"""What a project's newest upload and package are, and what the package was built on."""

from artifacts.models import PACKAGE, SOURCE, Version
from orchestration.models import Run


def standing(run: Run) -> tuple[Version | None, dict[str, Version]]:
    """The newest upload, and by kind the newest package with all under it, unless there has been an upload since.

    The package counts even if it is stale, as a revision that was given up leaves it so.
    """
    assert run.project_id
    versions = Version.objects.filter(project_id=run.project_id).order_by("-revision")
    source, package = (versions.filter(kind=kind).first() for kind in (SOURCE, PACKAGE))
    parts: dict[str, Version] = {}
    reached = [package] if package else []
    while reached:
        parts |= {version.kind: version for version in reached}
        reached = list(versions.filter(downstream__in=reached).distinct())
    return source, parts if parts.get(SOURCE) == source else {}


def refusal(package: Version, work: str) -> str:
    """For a package of one team, when the other would start from the upload under it and so undo it."""
    return (
        f"{package} holds {work}, which this run would leave out. Download it and upload it to the project, then retry "
        "the run. To start from the earlier code, upload that to a new project."
    )
