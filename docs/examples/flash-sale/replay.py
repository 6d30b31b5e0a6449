"""Replays the flash-sale delivery in an installation of its own. Only the model's replies are scripted."""

# Models can be imported only once Django is set up.
# ruff: noqa: PLC0415

import argparse
import os
import sys
import tempfile
from pathlib import Path

import django
import server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, help="Where to keep its data. Default: a new temporary folder.")
    home = (parser.parse_args().home or Path(tempfile.mkdtemp(prefix="tutti-flash-sale-"))).resolve()
    sys.path.insert(0, str(server.HERE.parents[2]))
    for name in "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "TUTTI_S3_URL":
        os.environ.pop(name, None)
    os.environ.update(TUTTI_HOME=str(home), DJANGO_SETTINGS_MODULE="platform_site.settings")
    os.environ.update(OPENAI_BASE_URL=server.start(), OPENAI_API_KEY="none", TUTTI_MODEL="scripted")
    django.setup()

    from benchmarks.delivery_runs import unattended

    print("SCRIPTED: the model's replies come from files, and this command approves each gate.", file=sys.stderr)
    with unattended() as deliver:
        run, package = deliver((server.HERE / "requirement.md").read_text("utf-8"))
    print(run["output"] or "")
    if not package:
        sys.exit(f"The run is {run['status']}. {run['error']}")
    (home / "flash-sale.zip").write_bytes(package)
    print(f"The package is {home / 'flash-sale.zip'}\nTo browse the run: TUTTI_HOME={home} ./tutti up")


if __name__ == "__main__":
    main()
