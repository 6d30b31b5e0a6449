from tests.outsiders import OWN, THEIRS

ROUTES = {
    "metrics": (OWN, "/metrics"),
    "run-transcript": (THEIRS, "/runs/{run}/transcript/", "/runs/{run}/transcript/?task=a"),
    "run-request": (THEIRS, "/runs/{run}/transcript/request/?step=a&attempt=1"),
    "api-transcript": (THEIRS, "/api/v1/runs/{run}/transcript/"),
}
