"""Replays the lending library's migration in an installation of its own. Only the model's replies are scripted."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import script

sys.path.insert(0, str(script.HERE.parents[2]))
sys.path.insert(0, str(script.HERE.with_name("flash-sale")))

import server

from benchmarks.delivery_runs import WAIVER, Json, Site, installation, narrate

ANSWERS = {"blocker": {"rules": script.RULE}, "equivalence": {"unproved": WAIVER}}


def migrate(site: Site, archive: bytes) -> Json:
    def call(method: str, path: str, **options: object) -> Json:
        return site.api.request(method, path, **options).raise_for_status().json()

    project = call("POST", "projects/", json={"name": "Lending library"})["id"]
    call("POST", f"projects/{project}/source/", files={"file": ("old.zip", archive)})
    run, seen = call("POST", "runs/", json={"input": script.REQUEST, "preset": "migration", "project": project}), 0
    while run["status"] in ("queued", "running", "waiting"):
        for gate in call("GET", "approvals/", params={"run": run["id"], "status": "pending"})["results"]:
            ballot = {"decision": "approve", "answer": ANSWERS.get(gate["kind"])}
            call("POST", f"approvals/{gate['id']}/decision/", json=ballot)
        run = call("GET", f"runs/{run['id']}/", params={"wait": 1})
        for event in call("GET", f"runs/{run['id']}/events/", params={"after": seen})["results"]:
            seen = event["seq"]
            narrate(event)
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="Where to keep its data. Default: a new temporary folder.")
    home = (parser.parse_args().home or Path(tempfile.mkdtemp(prefix="tutti-lending-"))).resolve()
    print("SCRIPTED: the model's replies come from files, and this command answers each gate.", file=sys.stderr)
    model = {"OPENAI_BASE_URL": server.start(script.reply_to), "OPENAI_API_KEY": "none", "TUTTI_MODEL": "scripted"}
    with installation(home, **model) as site:
        run = migrate(site, Path(shutil.make_archive(str(home / "old"), "zip", script.HERE / "old")).read_bytes())
        print(run["output"] or "")
        if run["status"] != "succeeded":
            sys.exit(f"The run is {run['status']}. {run['error']}")
        (home / "new.zip").write_bytes(site.api.get(f"projects/{run['project']}/package/").raise_for_status().content)
    print(f"The package is {home / 'new.zip'}\nTo browse the run: TUTTI_HOME={home} ./tutti up")


if __name__ == "__main__":
    main()
