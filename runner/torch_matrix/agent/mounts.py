"""Changes what one process and its children see at a path, in a mount namespace of their own.

As a program it tries that: `mounts.py overlay|bind EMPTY_FOLDER PATH...` exits with 0 if this
kernel and this user can lay overlays over the paths, or make them read-only.
"""

import ctypes
import os
import sys
from contextlib import contextmanager
from typing import Iterator, List, Optional, Sequence, Tuple

_NEW_MOUNTS, _NEW_USERS = 0x2_0000, 0x1000_0000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x8_0000
#: nosuid, nodev and noexec, which a user may not take off a mount.
_LOCKED = 0x2 | 0x4 | 0x8
_PATH_ONLY = 0x20_0000  # os.O_PATH, which Pythons built on an old system lack.
_LIBC = ctypes.CDLL(None, use_errno=True)


class Mounts:
    """The mounts of a new namespace."""

    def __init__(self, is_root: bool) -> None:
        self._is_root = is_root
        self._handles: List[int] = []

    def hold(self, path: str) -> str:
        """Return a name for what is at `path` now, which no later mount covers.

        It has no comma or colon either, which an overlay's options would take for separators.
        """
        self._handles.append(os.open(path, _PATH_ONLY))
        return f"/proc/self/fd/{self._handles[-1]}"

    def bind(self, source: str, target: str) -> None:
        _mount(source, target, _BIND | _RECURSIVE)

    def make_read_only(self, mount_point: str) -> None:
        locked = os.statvfs(mount_point).f_flag & _LOCKED
        _mount(None, mount_point, _BIND | _REMOUNT | _READ_ONLY | locked)

    def overlay(self, paths: Sequence[str], writes: str, optional: Sequence[str] = ()) -> None:
        """Lay an overlay over each path. What is written there goes to its namesake in `writes`."""
        ordered = sorted({*paths, *optional})
        layers = [self._layers(path, writes, number) for number, path in enumerate(ordered)]
        for number, path in enumerate(ordered):
            try:
                self._lay_over(path, *layers[number])
            except OSError:
                if path in paths:
                    raise

    def _lay_over(self, path: str, options: str, spare: str) -> None:
        if os.path.isdir(path):
            _mount("matrix", path, 0, "overlay", options)
        else:
            _mount("matrix", spare, 0, "overlay", options)
            self.bind(os.path.join(spare, os.path.basename(path)), path)

    @contextmanager
    def sparing(self, paths: Sequence[str]) -> Iterator[None]:
        """Put these paths back as they are now, if the block covers them."""
        before = {path: (self.hold(path), _identity(path)) for path in paths}
        yield
        for path, (held, identity) in before.items():
            if not os.path.lexists(path):
                os.makedirs(path)
            if _identity(path) != identity:
                self.bind(held, path)

    def _layers(self, path: str, writes: str, number: int) -> Tuple[str, str]:
        """Return an overlay's options, and an empty folder to mount it on if `path` is a file."""
        lower = path if os.path.isdir(path) else os.path.dirname(path)
        upper, work, spare = writes + lower, f"{writes}.work{number}", f"{writes}.file{number}"
        for folder in (upper, work) if lower == path else (upper, work, spare):
            os.makedirs(folder, exist_ok=True)
        options = "lowerdir={},upperdir={},workdir={}".format(*map(self.hold, (lower, upper, work)))
        # Without `volatile`, each unmount would flush the whole disk.
        extra = "redirect_dir=on,metacopy=off" if self._is_root else "userxattr"
        return f"{options},volatile,{extra}", spare

    def close(self) -> None:
        for handle in self._handles:
            os.close(handle)


@contextmanager
def own_mounts() -> Iterator[Mounts]:
    """Move this process into a new mount namespace. It may mount until the block ends."""
    is_root = _LIBC.unshare(_NEW_MOUNTS) == 0
    if not is_root:
        _enter_user_namespace()
    _mount(None, "/", _RECURSIVE | _SLAVE)
    mounts = Mounts(is_root)
    yield mounts
    mounts.close()
    if not is_root:
        _drop_capabilities()


def _identity(path: str) -> Tuple[int, int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino, os.statvfs(path).f_flag


def _mount(
    source: Optional[str], target: str, flags: int, kind: str = "", options: str = ""
) -> None:
    name = None if source is None else os.fsencode(source)
    _check(_LIBC.mount(name, os.fsencode(target), kind.encode(), flags, options.encode()))


def _enter_user_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _check(_LIBC.unshare(_NEW_USERS | _NEW_MOUNTS))
    maps = (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    )
    for name, text in maps:
        with open(f"/proc/self/{name}", "w") as stream:
            stream.write(text)


def _drop_capabilities() -> None:
    """A new user namespace gives them all, and a forked cell could then write read-only files."""
    header, none = (ctypes.c_uint32 * 2)(0x2008_0522, 0), (ctypes.c_uint32 * 6)()
    _check(_LIBC.capset(header, none))


def _check(status: int) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    with own_mounts() as trial:
        if sys.argv[1] == "overlay":
            trial.overlay(sys.argv[3:], f"{sys.argv[2]}/writes")
        else:
            for tried in sys.argv[3:]:
                trial.bind(tried, tried)
                trial.make_read_only(tried)
