from concurrent.futures import ThreadPoolExecutor

import pytest
from app import create_app


@pytest.fixture
def app():
    return create_app()


@pytest.fixture
def pair(app):
    return [app.test_client().post("/accounts", json={"balance": balance}).json["id"] for balance in (10, 0)]


def move(app, source, target, amount, key="k"):
    return app.test_client().post("/transfers", json={"source": source, "target": target, "amount": amount, "key": key})


def balances(app, pair):
    return [app.test_client().get(f"/accounts/{each}").json["balance"] for each in pair]


def test_a_refusal_keeps_the_key_free(app, pair):
    assert move(app, *pair, 11).status_code == 409
    assert move(app, *pair, 10).status_code == 201
    assert balances(app, pair) == [0, 10]


def test_repeating(app, pair):
    first, again = move(app, *pair, 6), move(app, *pair, 6)
    assert (again.status_code, again.json["id"]) == (200, first.json["id"])
    assert move(app, *pair, 1).status_code == 409
    assert balances(app, pair) == [4, 6]


def test_bad_requests(app, pair):
    for amount in 0, -1, 1.5, "1", None:
        assert move(app, *pair, amount).status_code == 400
    assert move(app, pair[0], pair[0], 1).status_code == 400
    assert move(app, *pair, 1, "").status_code == 400
    assert move(app, pair[0], 987654, 1).status_code == 404
    assert app.test_client().post("/accounts", json={"balance": -1}).status_code == 400
    assert app.test_client().get("/accounts/987654").status_code == 404
    assert balances(app, pair) == [10, 0]


def test_a_rush(app, pair):
    with ThreadPoolExecutor(16) as people:
        statuses = list(people.map(lambda number: move(app, *pair, 1, f"k{number}").status_code, range(32)))
    assert sorted(statuses) == [201] * 10 + [409] * 22
    assert balances(app, pair) == [0, 10]
