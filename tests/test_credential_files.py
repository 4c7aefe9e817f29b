"""Which files are held back for holding a credential."""

import os
import socket
import subprocess
import time

import pytest

from tests.support.credentials import samples
from torch_matrix.project.credential_files import credential_files

KEY = "api_key = Zk29xLq07mWb41RtYc83\n"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def held_back(root, names):
    found = credential_files(root, [str(root / name) for name in names])
    return {os.path.relpath(path, root) for path in found}


@pytest.mark.parametrize("seed", range(10))
def test_credentials_are_told_from_data_without_the_network(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("It used the network."))
    guilty, innocent = samples(seed)
    write(tmp_path, guilty | innocent)
    assert held_back(tmp_path, guilty | innocent) == set(guilty)


def test_what_git_tracks_is_let_through_but_not_what_a_link_leads_to(tmp_path):
    write(tmp_path, dict.fromkeys(["sub/fixture.ini", "sub/ignored.ini", "sub/new.ini"], KEY))
    write(tmp_path, {".gitignore": "ignored.ini\n"})
    (tmp_path / "sub/link.ini").symlink_to("ignored.ini")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(["git", "add", "sub/fixture.ini", "sub/link.ini"], cwd=tmp_path, check=True)
    root = tmp_path / "sub"
    assert held_back(root, os.listdir(root)) == {"ignored.ini", "new.ini", "link.ini"}


def test_a_data_set_is_quick_and_hides_no_credential(tmp_path):
    files = {
        f"data/{n}.json": f'{{"token": "{n:04}f0c1d2e3a4b5968778695a4b3c2d"}}' for n in range(3000)
    }
    files["data/login.json"] = '{"username": "ann", "key": "9f0c1d2e3a4b5968778695a4b3c2d1e0"}'
    write(tmp_path, files | {"huge.bin": b""})
    os.truncate(tmp_path / "huge.bin", 5 << 30)
    os.mkfifo(tmp_path / "pipe")
    start = time.process_time()
    assert held_back(tmp_path, [*files, "huge.bin", "pipe", "gone"]) == {"data/login.json"}
    assert time.process_time() - start < 5


def test_a_binary_key_store_is_known_by_its_start(tmp_path):
    files = {"a": b"\x30\x82\x09\x51\x02\x01\x03\x30\x82", "b": b"\x30\x82\x03\x51\x30\x82\x02\x39"}
    write(tmp_path, files)
    assert held_back(tmp_path, files) == {"a"}  # The other is a certificate.
