from concurrent.futures import ThreadPoolExecutor

import pytest
from app import create_app


@pytest.fixture
def app():
    return create_app()


def book(app, start, end, room="blue"):
    return app.test_client().post(
        "/bookings", json={"room": room, "start": f"2030-01-{start}", "end": f"2030-01-{end}"}
    )


def starts(app, day):
    return [each["start"][8:16] for each in app.test_client().get(f"/rooms/blue/bookings?day=2030-01-{day}").json]


def test_overlaps(app):
    assert book(app, "10T09:00", "10T11:00").status_code == 201
    for start, end in ("10T08:00", "10T09:01"), ("10T09:30", "10T10:00"), ("10T08:00", "10T12:00"):
        assert book(app, start, end).status_code == 409
    assert book(app, "10T11:00", "10T12:00").status_code == 201
    assert book(app, "10T09:00", "10T11:00", "red").status_code == 201


def test_a_day_lists_what_touches_it(app):
    for start, end in ("11T23:00", "12T00:00"), ("10T22:00", "11T01:00"), ("11T09:00", "11T10:00"):
        book(app, start, end)
    assert starts(app, 11) == ["10T22:00", "11T09:00", "11T23:00"]
    assert starts(app, 12) == []


def test_cancelling(app):
    path = f"/bookings/{book(app, '10T09:00', '10T10:00').json['id']}"
    assert [app.test_client().delete(path).status_code for _ in range(2)] == [204, 404]
    assert book(app, "10T09:00", "10T10:00").status_code == 201


def test_bad_requests(app):
    assert book(app, "10T09:00", "10T09:00").status_code == 400
    assert book(app, "32T09:00", "33T09:00").status_code == 400
    assert book(app, "10T09:00", "10T10:00", "").status_code == 400
    assert app.test_client().post("/bookings", json={"room": "blue"}).status_code == 400
    assert app.test_client().get("/rooms/blue/bookings?day=soon").status_code == 400


def test_a_rush(app):
    with ThreadPoolExecutor(16) as people:
        statuses = list(people.map(lambda _: book(app, "10T09:00", "10T10:00").status_code, range(32)))
    assert sorted(statuses) == [201] + [409] * 31
