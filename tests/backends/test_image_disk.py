"""Where an engine keeps its images, going by what `docker info` says."""

from types import SimpleNamespace

import pytest

from torch_matrix.backends.docker import disk

CLASSIC = {"DriverStatus": [["Backing Filesystem", "extfs"]]}
CONTAINERD = {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}
SYSTEMS = {"Containerd": {"Address": "/run/containerd/containerd.sock"}}
DOCKERS_OWN = {"Containerd": {"Address": "/run/user/1000/docker/containerd/containerd.sock"}}


def engine_with(info):
    return SimpleNamespace(info=info, is_local=True)


@pytest.mark.parametrize(
    ("info", "folder"),
    [
        (CLASSIC | SYSTEMS, "data-root"),
        (CONTAINERD | SYSTEMS, "containerd"),
        (CONTAINERD | DOCKERS_OWN, "data-root"),
    ],
)
def test_the_disk_is_that_of_the_store_which_holds_the_images(tmp_path, monkeypatch, info, folder):
    (tmp_path / folder).mkdir()
    config = tmp_path / "config.toml"
    config.write_text(f'root = "{tmp_path}/containerd"\n[plugins.cri]\nroot = "/other"\n')
    monkeypatch.setattr(disk, "_CONTAINERD_CONFIG", config)
    found, free = disk.free_for_images(
        engine_with(info | {"DockerRootDir": tmp_path / "data-root"})
    )
    assert found == tmp_path / folder and free > 0


def test_the_containerd_store_needs_room_for_its_further_copies():
    assert disk.image_store(engine_with(CLASSIC)).overhead == 1
    assert disk.image_store(engine_with(CONTAINERD)).overhead == 1.5
