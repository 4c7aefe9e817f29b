"""The command as a user runs it, and the experiment that --init writes."""

import json
import shlex
import subprocess
import sys

import pytest
import yaml

from torch_matrix import check
from torch_matrix.diagnosis.diagnosis import diagnose_text
from torch_matrix.diagnosis.experiment import matching_case, matrix_text

REPORT = "torch 1.9.0+cu102, Python 3.8, RTX 3090\nCUDA error: no kernel image is available\n"


def matrix(*arguments, stdin=b""):
    command = [sys.executable, "-m", "torch_matrix", *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, check=False)


def environments(text):
    include = yaml.safe_load(matrix_text(diagnose_text(text)))["include"]
    return {entry.pop("name"): entry for entry in include}


def test_json_from_standard_input():
    data = json.loads(matrix("diagnose", "-", "--json", stdin=REPORT.encode("utf-16")).stdout)
    assert data["cause"] == "arch_unsupported"
    assert data["environment"] == {
        "torch": "1.9.0", "cuda": "10.2", "cudnn": None, "python": "3.8", "gpu_arch": "sm_86",
        "driver": None,
    }  # fmt: skip


@pytest.mark.parametrize("name", ["absent.txt", "."])
def test_an_unreadable_file_is_bad_input(tmp_path, name):
    done = matrix("diagnose", tmp_path / name)
    assert done.returncode == 2
    assert b"cannot read" in done.stderr


def test_init_gives_a_plan_and_never_overwrites(tmp_path):
    arguments = "diagnose", "-", "--json", "--init", tmp_path / "new"
    assert json.loads(matrix(*arguments, stdin=REPORT.encode()).stdout)["cause"]
    file = tmp_path / "new" / "matrix.yaml"
    plan = matrix("plan", "-f", file)
    assert plan.returncode == 0, plan.stderr
    assert b"b-first-kernel" in plan.stdout
    assert b"sm_86" in plan.stdout

    file.write_text("mine")
    again = matrix(*arguments, stdin=REPORT.encode())
    assert (again.returncode, again.stdout, file.read_text()) == (2, b"", "mine")


def test_the_next_command_is_quoted_for_the_shell(tmp_path):
    done = matrix("diagnose", "-", "--init", tmp_path / "two words", stdin=REPORT.encode())
    command = done.stderr.decode().partition("Next: ")[2]
    assert shlex.split(command)[2:] == ["-f", str(tmp_path / "two words" / "matrix.yaml")]


def test_each_neighbour_changes_one_thing():
    found = environments(REPORT)
    reported = {"torch": "1.9.0", "cuda": "10.2", "python": "3.8", "backend": "local"}
    assert found == {
        "reported": reported,
        "other-cuda": reported | {"cuda": "11.1"},
        "next-torch": reported | {"torch": "1.10.2"},
        "docker": reported | {"backend": "docker"},
    }


def test_a_known_bug_is_bracketed_where_no_version_is_given():
    text = "In Docker, my GRU fails with autocast: CUDNN_STATUS_BAD_PARAM"
    found = environments(text)
    assert (found["nearest"]["torch"], found["other-torch"]["torch"]) == ("1.6.0", "1.7.0")
    assert "reported" not in found
    assert matching_case(diagnose_text(text)) == "e-lstm-autocast"


def test_the_stand_in_for_an_unstated_torch_lacks_the_gpus_code():
    found = environments("RTX 5090: no kernel image is available")
    verdicts = {
        name: check(torch=found[name]["torch"], cuda=found[name]["cuda"], gpu="5090").verdict
        for name in ("nearest", "fits-the-gpu")
    }
    assert verdicts == {"nearest": "unsupported", "fits-the-gpu": "native"}


def test_shared_memory_is_tried_small_and_large():
    found = environments("torch 2.1.0. This might be caused by insufficient shared memory")
    assert (found["reported"]["shm_size"], found["large-shm"]["shm_size"]) == ("64m", "2g")


def test_a_compiler_is_hidden_on_one_side_since_our_images_have_one():
    found = environments("torch 2.7.1. RuntimeError: Failed to find C compiler.")
    assert found["reported"]["env"] == {"CC": "missing-compiler", "CXX": "missing-compiler"}
    assert "env" not in found["cured"]


def test_ffmpeg_is_the_one_change_for_a_torchcodec_that_fits():
    found = environments(
        "torch 2.7.1, torchcodec 0.5\nRuntimeError: Could not load libtorchcodec. Likely causes:"
    )
    assert found["reported"]["packages"] == {"torchcodec": "0.5"}
    assert found["cured"] == found["reported"] | {"apt": ["ffmpeg"]}


def test_advice_names_the_page_of_wheels_for_the_reporters_build():
    report = (
        "torch 2.1.2+cu118\nOSError: /env/site-packages/torch_scatter/_scatter_cuda.so: "
        "undefined symbol: _ZN2at4_ops6narrow4callERKNS_6TensorElll"
    )
    assert "/torch-2.1.0+cu118.html" in diagnose_text(report).verdict.remedy


def test_only_the_makers_images_are_taken_from_a_report():
    image = "nvcr.io/nvidia/pytorch:23.05-py3"
    assert environments(f"FROM {image}")["image"]["image"] == image
    assert "stranger" not in matrix_text(diagnose_text("FROM stranger/pytorch:1.0\nRUN stranger"))
