from concurrent.futures import ThreadPoolExecutor

import pytest
from app import create_app

URL = "https://example.com/a?b=c"


@pytest.fixture
def app():
    return create_app()


def shorten(app, **fields):
    return app.test_client().post("/links", json={"url": URL, **fields})


def test_visiting(app):
    code, client = shorten(app).json["code"], app.test_client()
    visit = client.get(f"/go/{code}")
    assert (visit.status_code, visit.headers["Location"]) == (302, URL)
    link = client.get(f"/links/{code}").json
    assert (link["url"], link["visits"]) == (URL, 1)


def test_aliases(app):
    client = app.test_client()
    assert shorten(app, alias="my-1").json["code"] == "my-1"
    assert shorten(app, alias="my-1").status_code == 409
    assert [client.delete("/links/my-1").status_code for _ in range(2)] == [204, 404]
    assert client.get("/go/my-1").status_code == client.get("/links/my-1").status_code == 404
    assert shorten(app, alias="my-1").status_code == 201


def test_bad_requests(app):
    for alias in "ab", "a" * 21, "a_b", "abç", 123:
        assert shorten(app, alias=alias).status_code == 400
    for most in 0, "2", 1.5:
        assert shorten(app, max_visits=most).status_code == 400
    for url in "ftp://example.com", None:
        assert shorten(app, url=url).status_code == 400


def test_a_rush(app):
    code = shorten(app, max_visits=5).json["code"]
    with ThreadPoolExecutor(16) as people:
        statuses = list(people.map(lambda _: app.test_client().get(f"/go/{code}").status_code, range(32)))
    assert sorted(statuses) == [302] * 5 + [410] * 27
    assert app.test_client().get(f"/links/{code}").json["visits"] == 5
