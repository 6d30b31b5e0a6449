from pathlib import Path

import pytest
from playwright.sync_api import expect

from artifacts import trees, views
from artifacts.contents import Content
from tests.support.browser import chromium, new_page  # noqa: F401
from tests.test_artifacts import HOSTILE, Work


@pytest.mark.once
def test_from_the_list_to_a_file_a_comparison_and_a_download(team, new_page):  # noqa: F811
    work = Work(team, f"Shop {HOSTILE}")
    spec = work.save("spec", content=Content.markdown(f"# Never oversell\n\n{HOSTILE}"), producer=HOSTILE)
    first = work.save("code", spec, content=Content.tree({"shop/a&b #1.py": b"stock = 1\n"}))
    report = work.save("report", first, content=Content.json({"failed": HOSTILE}))
    files = {"README.md": b"Start here.", "shop/a&b #1.py": HOSTILE.encode()}
    work.save("code", spec, content=Content.tree(files), feedback=[report.pk])
    page = new_page(team.person("viewer"))

    page.goto("/projects/")
    page.get_by_role("link", name=f"Shop {HOSTILE}").click()
    expect(page.locator(".lineage .status")).to_contain_text(["Current", "Stale", "Superseded", "Current"])
    expect(page.locator(".lineage path")).to_have_class(["feedback", "stale", "stale", "live"])
    dot, row = (page.locator(f".lineage {part}").last.bounding_box() for part in ("circle", "li"))
    assert dot["y"] + dot["height"] / 2 == pytest.approx(row["y"] + row["height"] / 2, abs=1)

    page.locator(".lineage a").first.click()
    expect(page.locator("#file pre")).to_have_text("Start here.")
    page.get_by_role("link", name="a&b #1.py").click()
    expect(page.locator("#file pre")).to_have_text(HOSTILE)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download", exact=True).click()
    assert trees.unpack(Path(download.value.path()).read_bytes()) == files

    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".diff .removed")).to_have_text(["-stock = 1"])
    expect(page.locator(".diff .added")).to_have_text(["+Start here.", f"+{HOSTILE}"])

    page.goto(report.get_absolute_url())
    expect(page.locator("#file")).to_contain_text(f'"failed": "{HOSTILE}"')
    page.goto(spec.get_absolute_url())
    expect(page.locator(".markdown > *")).to_have_text(["Never oversell", HOSTILE])
    expect(page.locator(".facts dd").first).to_have_text(HOSTILE)


def test_pages_say_what_they_cannot_show(team):
    session = team.admin.session
    assert "No projects yet" in session.get("projects/").text
    work = Work(team)
    assert "No versions yet" in session.get(work.project.get_absolute_url(), params={"page": "x"}).text
    assert "Flash sale" in session.get("projects/", params={"q": "FLASH"}).text
    assert "No project has that" in session.get("projects/", params={"q": "other"}).text
    assert "It has no files" in session.get(work.save("code", content=Content.tree({})).get_absolute_url()).text
    files = {"big": b"x" * (views.LARGEST_SHOWN + 1), "logo": b"\xff", "none": b""}
    code = work.save("code", content=Content.tree(files)).get_absolute_url()
    for path, said in ("big", "too large"), ("logo", "not text"), ("none", "It is empty"), ("gone", "has no file"):
        assert said in session.get(code, params={"path": path}).text
    assert session.get(f"{code}compare/", params={"with": "1.0"}).status_code == 400
