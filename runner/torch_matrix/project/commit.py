"""Asks git which commit a project is at."""

import subprocess
from pathlib import Path


def commit_of(folder: Path) -> str:
    """Return the commit, with `-dirty` if tracked files have changed; "" outside a repository."""
    git = ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-C", str(folder)]
    status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"]
    try:
        lines = subprocess.run([*git, *status], capture_output=True).stdout.splitlines()
    except FileNotFoundError:
        return ""
    commit = next((line.split()[2] for line in lines if line.startswith(b"# branch.oid ")), b"")
    if not commit.isalnum():  # A repository with no commit has `(initial)`.
        return ""
    return commit.decode() + ("" if all(line.startswith(b"#") for line in lines) else "-dirty")
