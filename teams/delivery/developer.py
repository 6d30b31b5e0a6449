"""The developer's tasks. It never gets the acceptance tests' files, and cannot write to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from teams.checks.projects import Project, clean_files
from teams.delivery import briefs
from teams.delivery.builds import Build, Code
from teams.delivery.designs import Basis, added_by_packaging
from teams.process import documents, fences
from teams.process.outputs import Made
from teams.process.rules import Phase
from teams.process.team import Team
from teams.process.work import Unusable, Work


async def write(
    team: Team, basis: Basis, lesson: str = "", feedback: Sequence[Made[Any]] = (), phase: Phase = "development"
) -> Made[Code]:
    """From nothing, file by file. `lesson` says what was wrong with the code that this replaces."""

    async def body(work: Work) -> Code:
        code = Code()
        for number, path in enumerate(basis.plan.paths, 1):
            if path not in code.files:  # an earlier reply may have brought it along
                prompt = briefs.prompt(team, "write-file", basis=basis, code=code, path=path, lesson=lesson)
                code = await work.write(f"file-{number}", prompt, code, partial(_apply, team, basis, path))
        if faults := await work.check("whole", partial(_faults, team, basis, code)):
            code = await _change(team, basis, code, documents.bullets(faults), work)
        return code

    title = "Write the code anew" if lesson else "Write the code"
    return await team.make(Code, body, title, phase, briefs.DEVELOPER, upstream=[basis.design], feedback=feedback)


async def patch(team: Team, build: Build, title: str, problems: str, feedback: Made[Any] | None) -> Build:
    code = await team.make(
        Code,
        partial(_change, team, build.basis, build.code.value, problems),
        title,
        "fixing",
        briefs.DEVELOPER,
        upstream=[build.basis.design],
        feedback=[build.code, *filter(None, [feedback])],
        revises=build.code,
    )
    return replace(build, code=code)


async def _change(team: Team, basis: Basis, code: Code, problems: str, work: Work) -> Code:
    prompt = briefs.prompt(team, "change-code", basis=basis, code=code, problems=problems)
    return await work.write("change", prompt, code, partial(_apply, team, basis, ""), partial(_faults, team, basis))


def _apply(team: Team, basis: Basis, wanted: str, code: Code, reply: fences.Reply) -> Code:
    plan = basis.plan
    given = reply.files(default=wanted or (plan.files[0].path if len(plan.files) == 1 else ""))
    deleted = reply.deleted()
    for path in (*given, *deleted):
        if team.stack.is_test(path) and path not in plan.unit_tests:
            yours = ", ".join(plan.unit_tests)
            raise Unusable(f"Refused {path}: the tests and their set-up are the tester's. Yours are only {yours}.")
    if wanted and wanted not in given:
        raise Unusable(f"The reply does not hold the file {wanted}.")
    if not (given or deleted):
        raise Unusable("The reply holds no file.")
    left_out = deleted | added_by_packaging(team.stack)
    files = {path: text for path, text in (code.files | given).items() if path not in left_out}
    if not any(path in files for path in plan.unit_tests) and not wanted:
        raise Unusable("Mend your unit tests, and do not delete them.")
    clean_files(files | dict.fromkeys([plan.acceptance_tests, *added_by_packaging(team.stack)], ""))
    return Code(files=files)


async def _faults(team: Team, basis: Basis, code: Code) -> list[str]:
    return list(map(str, await team.stack.check(Project(code.files, services=basis.plan.services))))
