"""Shows that the hidden tests can be passed. No model is given it."""

import re
import secrets
from threading import Lock

from flask import Flask, Response, abort, redirect, request


def create_app() -> Flask:
    app, lock, links = Flask(__name__), Lock(), {}

    @app.post("/links")
    def shorten() -> tuple[dict, int]:
        url, most = request.json.get("url"), request.json.get("max_visits")
        code = request.json.get("alias", secrets.token_hex(8))
        if not isinstance(url, str) or not url.startswith(("http://", "https://")):
            abort(400)
        if not isinstance(code, str) or not re.fullmatch("[A-Za-z0-9-]{3,20}", code):
            abort(400)
        if most is not None and (type(most) is not int or most < 1):
            abort(400)
        with lock:
            if code in links:
                abort(409)
            links[code] = {"url": url, "visits": 0, "max_visits": most}
        return {"code": code}, 201

    @app.get("/links/<code>")
    def read(code: str) -> dict:
        return links.get(code) or abort(404)

    @app.get("/go/<code>")
    def go(code: str) -> Response:
        with lock:
            link = read(code)
            if link["visits"] == link["max_visits"]:
                abort(410)
            link["visits"] += 1
        return redirect(link["url"])

    @app.delete("/links/<code>")
    def delete(code: str) -> tuple[str, int]:
        return "", 204 if links.pop(code, None) else 404

    return app
