"""Downloads a model from the Hugging Face hub into the hub's own cache."""

import shutil
import sys
from pathlib import Path

import httpx2
from huggingface_hub import constants, errors, snapshot_download, utils
from rich.filesize import decimal

from agents.local.errors import LocalModelError

FILES = ["*.safetensors", "*.json", "*.jinja"]
NOT_FILES = ["*/*", "consolidated*"]  # the same weights again, in other formats


def download(name: str) -> Path:
    utils.logging.set_verbosity_error()
    try:
        return _download(name)
    except (errors.DryRunError, errors.HfHubHTTPError, errors.LocalEntryNotFoundError, httpx2.HTTPError) as error:
        failure = _explain(name, error.__cause__ if isinstance(error, errors.DryRunError) else error)
    try:
        return Path(snapshot_download(name, allow_patterns=FILES, ignore_patterns=NOT_FILES, local_files_only=True))
    except errors.LocalEntryNotFoundError:
        raise failure from None


def _download(name: str) -> Path:
    with utils.disable_progress_bars():
        files = snapshot_download(name, allow_patterns=FILES, ignore_patterns=NOT_FILES, dry_run=True)
    if not any(file.filename.endswith(".safetensors") for file in files):
        raise LocalModelError(f"{name} has no safetensors weights. Set TUTTI_LOCAL_MODEL to a model that has.")
    size, cache = sum(file.file_size or 0 for file in files if file.will_download), Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    if size > (free := shutil.disk_usage(cache).free):
        raise LocalModelError(
            f"{name} needs {decimal(size)} in {cache}, which has {decimal(free)} free. Make room, or set HF_HOME."
        )
    if size:
        print(f"Downloading {name} ({decimal(size)}) into {cache}. This happens once.", file=sys.stderr)
    else:
        utils.disable_progress_bars()
    return Path(snapshot_download(name, allow_patterns=FILES, ignore_patterns=NOT_FILES))


def _explain(name: str, error: BaseException | None) -> LocalModelError:
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return LocalModelError(
            f"The hub has no model {name} that you may download (HTTP {error.response.status_code}). "
            "Check TUTTI_LOCAL_MODEL, or set HF_TOKEN if the model is gated."
        )
    return LocalModelError(
        f"Could not download {name}: {str(error)[:200].rstrip('.')}. "
        "Check the network, or set TUTTI_LOCAL_MODEL to a model's folder."
    )
