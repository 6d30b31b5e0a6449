"""Shows that the hidden tests can be passed. No model is given it."""

from threading import Lock

from flask import Flask, abort, request


def whole(name: str, least: int) -> int:
    value = request.json.get(name)
    return value if type(value) is int and value >= least else abort(400)


def create_app() -> Flask:
    app, lock, balances, transfers = Flask(__name__), Lock(), {}, {}

    @app.post("/accounts")
    def open_account() -> tuple[dict, int]:
        with lock:
            balances[id := len(balances) + 1] = whole("balance", 0)
        return account(id), 201

    @app.get("/accounts/<int:id>")
    def account(id: int) -> dict:
        return {"id": id, "balance": balances[id]} if id in balances else abort(404)

    @app.post("/transfers")
    def transfer() -> tuple[dict, int]:
        asked = source, target, amount = whole("source", 0), whole("target", 0), whole("amount", 1)
        key = request.json.get("key")
        if source == target or not isinstance(key, str) or not key:
            abort(400)
        with lock:
            if key in transfers:
                return ({"id": transfers[key][0]}, 200) if transfers[key][1] == asked else abort(409)
            if not {source, target} <= balances.keys():
                abort(404)
            if balances[source] < amount:
                abort(409)
            balances[source] -= amount
            balances[target] += amount
            transfers[key] = len(transfers) + 1, asked
        return {"id": transfers[key][0]}, 201

    return app
