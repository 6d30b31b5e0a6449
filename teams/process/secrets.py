"""The files of an upload that no model may get, neither in a prompt nor by way of a test's output."""

import re
from collections.abc import Mapping
from fnmatch import translate

from teams.checks.stacks import Stack

NAMES = [
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".pypirc", ".npmrc", ".pgpass", ".htpasswd", ".git-credentials"),
    *("*.key", "*.p12", "*.pfx", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "kubeconfig", "*.tfvars", "*.tfstate*"),
    *("credentials", "credentials.json", "client_secret*.json", "secrets.json", "secrets.y*ml", "secrets.toml"),
]
BLANKS = (".example", ".sample", ".template", ".dist")

_name = re.compile("|".join(map(translate, NAMES)))
_private_key = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----[\s\S]{0,200}?[A-Za-z0-9+/]{60}")


def are_in(path: str, data: bytes) -> bool:
    name = path.rpartition("/")[2].lower()
    return bool((_name.match(name) and not name.endswith(BLANKS)) or _private_key.search(data))


def withheld(files: Mapping[str, bytes], stack: Stack) -> list[str]:
    """Those that stay out of the sandbox. Code cannot, and nor can the tests' own fixtures. Blocks."""
    needed = (stack.is_source, stack.is_test)
    return sorted(path for path, data in files.items() if are_in(path, data) and not any(it(path) for it in needed))
