"""Shows that the hidden tests can be passed. No model is given it."""

from datetime import date, datetime, time, timedelta
from itertools import count
from threading import Lock

from flask import Flask, abort, request


def create_app() -> Flask:
    app, lock, ids, bookings = Flask(__name__), Lock(), count(1), {}

    def during(room: str, start: datetime, end: datetime) -> list[dict]:
        found = [(begins, shown) for begins, ends, shown in bookings.values() if begins < end and start < ends]
        return [shown for _, shown in sorted(found, key=lambda each: each[0]) if shown["room"] == room]

    @app.post("/bookings")
    def book() -> tuple[dict, int]:
        try:
            room, start, end = (
                request.json["room"],
                *(datetime.fromisoformat(request.json[k]) for k in ("start", "end")),
            )
        except (KeyError, TypeError, ValueError):
            abort(400)
        if not isinstance(room, str) or not room or end <= start:
            abort(400)
        with lock:
            if during(room, start, end):
                abort(409)
            shown = request.json | {"id": next(ids)}
            bookings[shown["id"]] = start, end, shown
        return shown, 201

    @app.get("/rooms/<room>/bookings")
    def of_day(room: str) -> list[dict]:
        midnight = datetime.combine(request.args.get("day", type=date.fromisoformat) or abort(400), time())
        with lock:
            return during(room, midnight, midnight + timedelta(days=1))

    @app.delete("/bookings/<int:id>")
    def cancel(id: int) -> tuple[str, int]:
        with lock:
            return "", 204 if bookings.pop(id, None) else 404

    return app
