"""A migration run, and the person at its gates."""

import runpy
import shutil
from types import SimpleNamespace

import pytest

from tests.support.archives import zipped
from tests.support.delivery import FLASH_SALE, Delivery

lending = SimpleNamespace(**runpy.run_path(str(FLASH_SALE.with_name("lending") / "script.py")))
needs_java = pytest.mark.skipif(not shutil.which("javac"), reason="Java is not installed.")


def upload(api, project, files):
    api.post(f"projects/{project}/source/", files={"file": ("old.zip", zipped(files))}).raise_for_status()


def project_with(api, files):
    project = api.post("projects/", json={"name": "Old code"}).raise_for_status().json()["id"]
    if files:
        upload(api, project, files)
    return project


class Migration(Delivery):
    def __init__(self, api, project, request=lending.REQUEST, **fields):
        self.api = api
        self.run = api.start(request, preset="migration", project=project, **fields)
