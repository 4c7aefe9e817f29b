import json
import subprocess
import sys
import venv
import zipfile

import pytest

import torch_matrix
from torch_matrix.backends import hardware
from torch_matrix.cli.check import check


def matrix_check(*arguments, flags=()):
    command = [sys.executable, *flags, "-m", "torch_matrix", "check", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def ask(capsys):
    def ask(**options):
        check(**options, as_json=True)
        return json.loads(capsys.readouterr().out)

    return ask


@pytest.fixture
def machine(monkeypatch):
    def with_gpus(*kinds, driver="580.65.06"):
        gpus = [hardware.Gpu(i, f"GPU-{i}", *kind, 0, driver) for i, kind in enumerate(kinds)]
        monkeypatch.setattr(hardware, "local_gpus", lambda: gpus)

    return with_gpus


def test_the_answer_has_a_verdict_a_reason_and_an_install_line_and_loads_nothing_heavy():
    done = matrix_check("--torch", "1.7.1", "--gpu", "3080ti", flags=["-X", "importtime"])
    assert done.returncode == 0
    assert done.stdout.startswith("unsupported: torch 1.7.1+cu102 has no machine code for sm_86")
    assert "pip install torch==1.7.1+cu110" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torch_matrix.catalog" in imported
    assert not imported & {"pandas", "rich", "docker", "requests", "yaml", "torch"}


def test_json_is_all_of_standard_output():
    done = matrix_check("--torch", "1.7.1", "--cuda", "cu101", "--gpu", "V100", "--json")
    answer = json.loads(done.stdout)
    assert (answer["verdict"], answer["change"]) == ("native", None)
    assert answer["build"]["measured"] is False


def test_a_cpu_build_is_really_replaced(ask):
    change = ask(torch="2.5.1+cpu", gpu="a100")["change"]
    assert change["install"] == "pip install torch==2.5.1 --force-reinstall"


def test_an_old_driver_has_two_ways_out(capsys):
    check(torch="2.5.1", gpu="T4", driver="470.57")
    text = capsys.readouterr().out
    assert "torch==2.5.1+cu118" in text
    assert "update the driver" in text


def test_an_unknown_release_gets_no_advice_to_downgrade(ask):
    answer = ask(torch="9.9", gpu="h100")
    assert (answer["verdict"], answer["change"]) == ("unknown", None)


def test_a_gpu_alone_lists_what_works(ask, capsys):
    listed = {(b["torch"], b["cuda"]) for b in ask(gpu="3090", driver="470")["builds"]}
    assert ("1.7.1", "11.0") in listed
    assert {cuda.split(".")[0] for _, cuda in listed} == {"11"}
    check(gpu="T4", cuda="10.2")
    assert "1.5.0 to 1.7.1, 1.8.1 to 1.12.1" in capsys.readouterr().out


def test_a_wheel_is_judged_by_its_binaries_and_not_by_its_version(ask, make_wheel):
    custom = make_wheel("1.7.1", "10.2", "sm_86")
    assert ask(wheel=custom, gpu="3080")["verdict"] == "native"
    assert ask(wheel=make_wheel(), gpu="sm_140")["verdict"] == "jit"


def test_no_arguments_checks_this_machine(ask, machine, make_wheel, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    monkeypatch.setenv("PATH", str(tmp_path / "env/bin"))
    machine()
    assert (ask()["verdict"], ask()["build"]) == ("unknown", None)
    machine(("NVIDIA H100", "9.0"), ("NVIDIA H100", "9.0"), ("Tesla T4", "7.5"))
    assert ask()["builds"]

    with zipfile.ZipFile(make_wheel()) as wheel:
        wheel.extractall(next(tmp_path.glob("env/lib/python*/site-packages")))
    answer = ask()
    assert (answer["verdict"], answer["gpu"]["name"]) == ("unsupported", "Tesla T4")
    assert [other["verdict"] for other in answer["other_gpus"]] == ["native"]


def test_this_machines_driver_counts_for_its_own_gpus_only(ask, machine):
    machine(("NVIDIA A10", "8.6"), driver="470.57.02")
    assert ask(torch="2.5.1")["verdict"] == "driver_too_old"
    assert ask(torch="2.5.1", gpu="A10")["verdict"] == "native"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--gpu rtx3085", "Did you mean NVIDIA GeForce RTX 3080"),
        ("--torch 1.7.1 --cuda 11.8 --gpu T4", "It has: cpu, 9.2, 10.1, 10.2, 11.0"),
        ("--torch 1.7.5 --gpu T4", "Did you mean 1.7.1?"),
        ("--torch 2.6 --source conda --gpu T4", "has no official conda package"),
        ("--torch 2.1 --cuda eleven --gpu T4", "not a CUDA version"),
        ("--torch 2.1 --gpu T4 --driver 12.2", "not its CUDA Version"),
        ("--torch 2.1 --wheel torch.whl", "Give one of them"),
    ],
)
def test_bad_input_ends_with_status_2_and_a_remedy(arguments, complaint):
    done = matrix_check(*arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_the_api_gives_a_typed_result_that_the_command_prints(capsys):
    options = {"torch": "1.8.1", "cuda": "10.2", "gpu": "sm_86"}
    result = torch_matrix.check(**options)
    assert isinstance(result, torch_matrix.CheckResult)
    assert (result.verdict, result.build.cuda, result.gpu.arch) == ("unsupported", "10.2", "8.6")
    assert "torch==1.8.1+cu111" in result.change.install
    check(**options)
    check(**options, as_json=True)
    assert capsys.readouterr().out == f"{result}\n{result.to_json()}\n"


def test_the_api_lists_builds_and_has_no_verdict_if_none_is_named():
    result = torch_matrix.check(gpu="sm_86", cuda="11.1")
    assert result.verdict is None
    assert {build.cuda for build in result.builds} == {"11.1"}
    assert list(json.loads(result.to_json())) == ["gpu", "builds"]


def test_the_api_refuses_a_version_that_is_a_number():
    with pytest.raises(torch_matrix.InputError, match="must be a string"):
        torch_matrix.check(torch=1.10, gpu="sm_86")


@pytest.mark.parametrize(
    ("torch", "gpu", "compiler", "cure"),
    [
        ("2.8.0", "B300", "it has the compiler of CUDA 12.8", "2.10.0+cu129"),
        ("2.8.0+cu129", "B300", "its Triton has the compiler of CUDA 12.8", "2.10.0+cu129"),
        ("2.11.0", "Thor", "its Triton has the compiler of CUDA 12.9", "2.12.0"),
    ],
)
def test_native_code_is_not_all_that_a_gpu_newer_than_the_compiler_needs(
    torch, gpu, compiler, cure
):
    found = torch_matrix.check(torch=torch, gpu=gpu)
    assert found.verdict == "native" and "torch.compile" in found.reason
    assert compiler in found.reason
    assert f"to compile  pip install torch=={cure}" in str(found)
    assert "compile" not in torch_matrix.check(torch=cure, gpu=gpu).reason
