"""Shows a cell this machine's own folders, with its writes kept apart, in a mount namespace.

Nothing is copied, so the size of a project does not matter. As a program, with an empty folder
and the folders to show, it exits with 0 if this kernel and this user can do that.
"""

import ctypes
import os
import sys

_NEW_MOUNTS, _NEW_USERS = 0x2_0000, 0x1000_0000
_RECURSIVE_SLAVE = 0x4000 | 0x8_0000
_PATH_ONLY = 0x20_0000  # os.O_PATH, which Pythons built on an old system lack.
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter(view: str, own: str, folders: "list[str]") -> None:
    """Mount each folder under `view`, with its namesake under `own` laid over it.

    Writes go to `own`. Only this process and its children see the mounts.
    """
    is_root = _LIBC.unshare(_NEW_MOUNTS) == 0
    if not is_root:
        _enter_user_namespace()
    _check(_LIBC.mount(None, b"/", None, _RECURSIVE_SLAVE, None))
    for number, folder in enumerate(folders):
        layers = [folder, own + folder, f"{own}.{number}"]
        for path in (view + folder, *layers):
            os.makedirs(path, exist_ok=True)
        # Descriptors, since a comma or a colon in a path would be read as a separator.
        handles = [os.open(layer, _PATH_ONLY) for layer in layers]
        options = "lowerdir={},upperdir={},workdir={}".format(
            *(f"/proc/self/fd/{handle}" for handle in handles)
        )
        # Without `volatile`, each unmount would flush the whole disk.
        options += ",volatile,redirect_dir=on" if is_root else ",volatile,userxattr"
        _check(_LIBC.mount(b"matrix", os.fsencode(view + folder), b"overlay", 0, options.encode()))
        for handle in handles:
            os.close(handle)
    if not is_root:
        _drop_capabilities()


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
    enter(f"{sys.argv[1]}/view", f"{sys.argv[1]}/own", sys.argv[2:])
