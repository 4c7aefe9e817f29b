"""Ways of attaching GPUs, as far as they can be tried against an engine that has none."""

from contextlib import closing

import pytest

from tests.support.fixtures import site_settings
from tests.support.planning import gpu
from torch_matrix.backends.docker import gpus
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.container import Container
from torch_matrix.backends.launch import Launch
from torch_matrix.errors import MatrixError
from torch_matrix.executors.sessions import Session
from torch_matrix.model.environment import Environment, Image
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel

LISTING = """\
node /dev/nvidia-uvm
node /dev/nvidia0
node /dev/nvidia1
node /dev/nvidiactl
library libcuda.so.1 /usr/lib/libcuda.so.580.1
"""


def test_only_the_chosen_gpus_node_is_passed_and_the_driver_is_read_only():
    config = gpus.by_device_nodes(LISTING, [gpu(1)]).host_config
    nodes = [device["PathOnHost"] for device in config["Devices"]]
    assert nodes == ["/dev/nvidia-uvm", "/dev/nvidia1", "/dev/nvidiactl"]
    [mount] = config["Mounts"]
    assert (mount["Target"], mount["ReadOnly"]) == ("/usr/local/nvidia/lib64/libcuda.so.1", True)


@pytest.mark.real
@pytest.mark.parametrize(("way", "prefix"), [("runtime", ""), ("cdi", "nvidia.com/gpu=")])
def test_the_engine_takes_a_request_by_uuid(engine, torch_image, way, prefix):
    launch = Launch(Environment("a", "docker", Image(torch_image("1.7.1"))), (), [gpu(1)])
    attachment = next(gpus.attachments(engine, launch.gpus, way))
    config = DockerBackend(engine, site_settings()).describe(launch, attachment)
    container = Container(engine, config | {"Entrypoint": ["true"]}, {})
    try:
        [request] = engine.api.inspect_container(container.id)["HostConfig"]["DeviceRequests"]
    finally:
        container.close()
    assert request["DeviceIDs"] == [prefix + gpu(1).uuid]


@pytest.mark.real
def test_a_gpu_that_did_not_arrive_is_noticed(engine, torch_image):
    launch = Launch(Environment("a", "docker", Image(torch_image("1.7.1"))), (), [gpu(1)])
    session = Session(DockerBackend(engine, site_settings()), launch)
    with closing(session), pytest.raises(MatrixError, match="GPU"):
        session.agent(Progress(), Cancel())
