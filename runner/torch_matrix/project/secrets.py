"""Tells the files that hold credentials, which stay out of containers and other hosts."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = re.compile(
    r"\.env(rc|[._-](?!example|sample|template|dist).*)?|.*\.env"
    r"|[._]netrc|\.(pypirc|npmrc|pgpass|git-credentials|s3cfg|boto)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub).*|.*\.(pem|key|p12|pfx|ppk|jks|keytab)"
    r"|\.?(credentials|secrets?|kaggle|(client[_-]secret|service[_-]account).*)\.(json|ya?ml|toml)"
    r"|\.?(credentials|secrets?|((hf|wandb|api|access|auth)[_-]?)(token|key)(\.txt)?|token)",
    re.IGNORECASE,
)
_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets", "gcloud"})
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")
_LARGEST_KEY = 16 << 10


def credential_files(root: Path, files: Iterable[str]) -> set[str]:
    """Return those of a project's files, given by absolute path, that must be held back."""
    found = set()
    for path in files:
        with suppress(OSError):
            if is_secret_file(path, os.path.getsize(path), str(root)):
                found.add(path)
    return found


def is_secret_file(path: str, size: int, root: str) -> bool:
    """Whether a file of the project at `root` is named like a secret, or is a private key."""
    real = os.path.realpath(path)
    for spelling in {path, real}:
        *folders, name = spelling.removeprefix(root).split("/")
        if _NAME.fullmatch(name) or (_FOLDERS.intersection(folders) and not name.endswith(".py")):
            return True
    if size <= _LARGEST_KEY and not path.endswith(".py"):
        with suppress(OSError), open(path, "rb") as stream:
            return bool(_PRIVATE_KEY.search(stream.read()))
    return False
