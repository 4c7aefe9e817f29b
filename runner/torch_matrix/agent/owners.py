"""Gives the files that root writes into a mounted folder to that folder's owner."""

import os
from contextlib import suppress
from typing import Sequence


def hand_over(folders: Sequence[str], since: float) -> None:
    """Hand over what was made after the time `since`. Otherwise the user could not delete it."""
    for top in folders if os.geteuid() == 0 else ():
        owner = os.stat(top)
        if owner.st_uid == 0:  # So it is under a rootless engine, where root is the user.
            continue
        for folder, inner, files in os.walk(top):
            with suppress(OSError):
                for name in inner + files if os.stat(folder).st_mtime >= since - 1 else ():
                    path = os.path.join(folder, name)
                    status = os.lstat(path)
                    if status.st_uid == 0 and status.st_ctime >= since - 1:
                        os.lchown(path, owner.st_uid, owner.st_gid)
