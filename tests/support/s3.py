"""A real S3 server on loopback: MinIO, from the PATH or else from conda-forge."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

import httpx2
from filelock import FileLock
from minio import Minio

from tests.support.services import Missing, free_port
from tests.support.waiting import until

CACHE = Path.home() / ".cache" / "tutti-test"
KEY, SECRET = "tutti-test-key", "s3cr3t/with+odd@signs"


def program():
    if found := shutil.which("minio") or shutil.which("minio", path=CACHE / "bin"):
        return found
    if not shutil.which("micromamba"):
        raise Missing("MinIO is not installed, nor micromamba to install it")
    link, environment = CACHE / "bin" / "minio", CACHE / "s3"
    link.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "s3.lock"):
        if not link.exists():
            install = ["micromamba", "create", "-y", "-q", "-p", environment, "-c", "conda-forge", "minio-server"]
            if (done := subprocess.run(install, capture_output=True, text=True)).returncode:
                raise Missing(f"MinIO could not be installed: {done.stderr[-300:]}")
            link.unlink(missing_ok=True)
            link.symlink_to(environment / "bin" / "minio")
    return link


class S3:
    def __init__(self, folder):
        self.folder = folder
        self.endpoint = f"127.0.0.1:{free_port()}"
        self.client = Minio(self.endpoint, KEY, SECRET, secure=False)
        self.process = None

    def url(self, place, key=KEY, secret=SECRET):
        return f"http://{key}:{quote(secret)}@{self.endpoint}/{place}"

    def start(self):
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
        }
        env |= {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}
        command = [program(), "server", "--quiet", "--address", self.endpoint, self.folder / "data"]
        self.process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        until(lambda: self.process.poll() is not None or self._ready())
        assert self.process.poll() is None, "MinIO did not start"
        return self

    def _ready(self):
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://{self.endpoint}/minio/health/cluster", verify=False).status_code == 200
        return False

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
