"""Engines behind ssh and docker contexts, and engines that go away."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.machines.helpers import SMALL, USUAL, add_usual_cases, gpu_uuid, statuses, table
from tests.support.compiler import USE_GPU
from tests.support.fixtures import site_settings
from tests.support.project import wait_until
from tests.support.servers import free_port, ssh_key

ENV = {"name": "small", "image": SMALL}
real = pytest.mark.real


@pytest.fixture(autouse=True)
def own_build_locks(project, tmp_path):
    """Docker 20.10 gives a machine's engines one id, so builds would wait for unrelated ones."""
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "wheels").symlink_to(site_settings().cache("wheels"))
    project.variables["MATRIX_CACHE_DIR"] = str(cache)


@real
def test_an_engine_behind_ssh_gives_the_same_table(project, engines, sshd):
    add_usual_cases(project)
    project.matrix(ENV)
    project.call("run", "--gpu", "none", "--out", "one", status=1, DOCKER_HOST=engines[1].url)
    engines[1].stop()

    project.matrix(ENV, hosts=[sshd(engines[0]).url])
    project.call("run", status=1)
    assert table(project) == table(project, "one")
    assert statuses(project) == USUAL
    assert project.log("passes") == "hello\n"
    assert "2 run, 3 reused" in project.call("run", status=1).stdout
    assert not engines[0].api.containers(all=True)


@real
def test_torch_is_built_behind_ssh(project, engine, engines, sshd):
    base, remote = site_settings().base_image, engines[0]
    list(remote.api.load_image(engine.api.get_image(base)))
    project.case("adds", "import torch; assert torch.ones(3).sum() == 3")
    project.matrix({"torch": "1.5.1"}, hosts=[sshd(remote).url])
    with remote.online():
        project.call("run", status=0, MATRIX_BUILD_NETWORK="host")
    assert table(project, keys=("torch", "backend", "status")) == [("1.5.1", "docker", "pass")]
    tags = [tag for image in remote.api.images() for tag in image["RepoTags"] or ()]
    assert any(tag.startswith("torch-matrix:1.5.1-") for tag in tags)


@real
def test_a_docker_context_is_a_host(project, engines, sshd):
    server = sshd(engines[0])
    config = str(Path(project.variables["HOME"], ".docker"))
    create = ["context", "create", "lab", "--docker", f"host={server.url}"]
    subprocess.run(["docker", "--config", config, *create], check=True, capture_output=True)
    project.case("passes", "pass")
    project.matrix(ENV, hosts=["lab", "absent"])
    done = project.call("run", status=0, DOCKER_CONFIG=config)
    assert "there is no docker context named absent" in done.stderr
    assert statuses(project) == {("passes", "pass")}


@real
@pytest.mark.parametrize("known", ["unknown", "changed"])
def test_a_host_whose_key_is_not_the_known_one_is_refused(project, engines, sshd, tmp_path, known):
    server = sshd(engines[0])
    other = f"[127.0.0.1]:{server.port} {ssh_key(tmp_path / 'other')}" * (known == "changed")
    known_hosts = Path(project.variables["HOME"], ".ssh/known_hosts")
    known_hosts.write_text(other)
    project.case("passes", "pass")
    project.matrix(ENV, hosts=[server.url])
    assert "Host key verification failed" in project.call("run", status=3).stderr
    assert statuses(project) == {("passes", "error")}
    assert known_hosts.read_text() == other


@real
def test_a_host_that_is_down_at_the_start_costs_no_cell(project, engines, sshd):
    down = f"ssh://127.0.0.1:{free_port()}"
    add_usual_cases(project)
    project.matrix(ENV, hosts=[down, sshd(engines[0]).url])
    done = project.call("run", status=1)
    assert f"{down} does not answer" in done.stderr and "Connection refused" in done.stderr
    assert statuses(project) == USUAL


@pytest.mark.parametrize("url", ["ssh://me:secret@127.0.0.1", "ssh://127.0.0.1:port", "ssh://-oX"])
def test_a_faulty_ssh_address_is_bad_input(project, url):
    project.case("passes", "pass")
    project.matrix(ENV, hosts=[url])
    errors = project.call("run", status=2).stderr
    assert "[USER@]HOST[:PORT]" in errors and "secret" not in errors


def _cell_is_running(engine):
    """The guardian, the server and a cell."""
    from docker.errors import APIError

    try:
        return any(len(engine.api.top(c["Id"])["Processes"]) > 2 for c in engine.api.containers())
    except (APIError, TypeError):
        return False


def _add_slow_cases(project, count, **keys):
    project.case("slow", "import time; time.sleep(1)", params={"n": list(range(count))}, **keys)


@real
@pytest.mark.parametrize("how", ["stopped", "killed", "cut off"])
def test_cells_of_a_host_that_drops_out_move_to_another(project, engines, sshd, how):
    server = sshd(engines[0])
    _add_slow_cases(project, 8)
    project.matrix(ENV, hosts=[server.url, engines[1].url])
    run = project.start("run", "--gpu", "none", "--jobs", 1)
    wait_until(lambda: project.stored() and _cell_is_running(engines[0]))
    if how == "cut off":
        server.stop()
    else:
        engines[0].stop(signal.SIGKILL if how == "killed" else signal.SIGTERM)
    errors = run.communicate()[1]
    assert run.returncode == 0, errors
    assert f":{server.port} does not answer" in errors
    assert sorted((c["params"]["n"], c["status"]) for c in project.stored()) == [
        (n, "pass") for n in range(8)
    ]


@real
def test_a_connection_that_drops_is_not_the_cases_fault(project, engines, sshd):
    server = sshd(engines[0])
    _add_slow_cases(project, 3, exclusive=True)
    project.matrix(ENV, hosts=[server.url])
    run = project.start("run", "--gpu", "none")
    wait_until(lambda: project.stored() and _cell_is_running(engines[0]))
    server.drop_connections()
    errors = run.communicate()[1]
    assert run.returncode == 0, errors
    assert [cell["status"] for cell in project.stored()] == ["pass"] * 3


@real
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_only_engine_goes_away_in_mid_run(project, engines, how):
    only = engines[0]
    _add_slow_cases(project, 4, exclusive=True)  # A cell that is alone is the first suspect.
    project.matrix(ENV)
    project.variables["DOCKER_HOST"] = only.url
    run = project.start("run", "--gpu", "none", "--jobs", 1)
    wait_until(lambda: project.stored() and _cell_is_running(only))
    only.stop(how)
    errors = run.communicate()[1]
    assert run.returncode == 3, errors
    assert f"the Docker engine of {only.url} does not answer" in errors
    assert statuses(project) == {("slow", "pass"), ("slow", "error")}

    kept = sum(cell["status"] == "pass" for cell in project.cells())
    only.start()
    done = project.call("run", "--gpu", "none", status=0)
    assert f"{4 - kept} run, {kept} reused" in done.stdout


@real
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_the_only_engine_goes_away_in_mid_build(project, engines, how):
    only = engines[0]
    step = f"import time; time.sleep(3); open('/built', 'w').write('{how.name}')"
    project.write("slow.j2", f'FROM {{{{ base_image }}}}\nRUN python3 -c "{step}"\n')
    project.case("built", "open('/built')")
    project.matrix(ENV | {"template": "slow.j2"})
    project.variables |= {"DOCKER_HOST": only.url, "MATRIX_BUILD_NETWORK": "none"}
    run = project.start("run", "--gpu", "none")
    wait_until(only.api.containers)
    only.stop(how)
    errors = run.communicate()[1]
    assert run.returncode == 3, errors
    assert f"the Docker engine of {only.url} does not answer" in errors
    assert statuses(project) == {("built", "error")}

    only.start()
    project.call("run", "--gpu", "none", status=0)


@real
def test_each_cell_goes_where_its_gpu_is(project, engines, sshd, fake_driver, open_folder):
    cards = {"Tesla V100-SXM2-16GB": "7.0", "NVIDIA GeForce RTX 3080": "8.6"}
    hosts = []
    for number, (name, arch) in enumerate(cards.items()):
        tools = open_folder / f"tools-{number}"
        tools.mkdir()
        row = f"0, {gpu_uuid(number)}, {name}, {arch}, 16384, 535.54.03"
        (tools / "nvidia-smi").write_text(f"#!/bin/sh\necho '{row}'\n")
        (tools / "nvidia-smi").chmod(0o755)
        (tools / "gpu").write_text(gpu_uuid(number))
        path = f"{tools}:/usr/local/bin:/usr/bin:/bin"
        hosts.append(sshd(engines[number], PATH=path, LD_LIBRARY_PATH=fake_driver).url)
        marked = engines[number].api.create_container(SMALL, "sh")["Id"]
        engines[number].api.commit(
            marked, "marked", changes=[f"ENV TEST_GPU_UUIDS={gpu_uuid(number)}"]
        )
        engines[number].api.remove_container(marked)
    check = f"{USE_GPU}; assert os.environ['CUDA_VISIBLE_DEVICES'] == '0'"
    project.case("where", check, needs={"gpus": 1}, params={"n": [1, 2, 3]})
    project.matrix({"image": "marked"}, hosts=hosts, gpus=["V100", "GTX 1070"])

    project.call("run", "--gpu", "all", status=0)
    assert set(table(project, keys=("gpu", "status"))) == {
        *((name, "pass") for name in cards),
        ("cpu", "skipped"),
        ("GTX 1070", "not_run"),
    }
    planned = json.loads(project.call("plan", "--json", "--gpu", "sm_86").stdout)["cells"]
    assert {c["gpu"] for c in planned if c["action"] == "reuse"} == {"NVIDIA GeForce RTX 3080"}
