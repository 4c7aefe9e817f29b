"""No verdict or remedy contradicts what the report states, and remedies fit its setting."""

import pytest

from torch_matrix import diagnose

NONE = "RuntimeError: No CUDA GPUs are available\n"
SEEN = ">>> torch.cuda.is_available()\nTrue\n"
BUS = "DataLoader worker (pid 7) is killed by signal: Bus error.\n"
DIED = "RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly\n"
CHAIN = "\nThe above exception was the direct cause of the following exception:\n\n"
NCCL = "DistBackendError: NCCL error in: a.cpp:1, unhandled system error\nLast error:\n"
OLD_LIST = (
    "NVIDIA RTX 5080 with CUDA capability sm_120 is not compatible with the current PyTorch "
    "installation.\nThe current PyTorch install supports CUDA capabilities sm_75 sm_80 sm_90.\n"
)


def first(text):
    return diagnose(text=text).causes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(OLD_LIST, "arch_unsupported"), ("Torch not compiled with CUDA enabled\n", "cpu_only_build")],
)
def test_a_torch_that_lacks_the_fault_is_not_the_one_that_ran(text, cause):
    found = first(f"{text}$ pip list\ntorch 2.8.0+cu128")
    assert (found.cause, found.summary[:18]) == (cause, "The torch that ran")
    assert "python -m pip" in found.remedy and "2.8.0+cu128" in found.install


def test_a_gpu_that_torch_sees_is_hidden_by_the_program():
    result = diagnose(text=SEEN + NONE)
    assert [found.cause for found in result.causes] == ["not_environment"]
    assert "CUDA_VISIBLE_DEVICES" in result.causes[0].remedy


def test_a_gpu_that_torch_sees_may_be_missing_from_a_job():
    found = first(f"{SEEN}But with sbatch:\n{NONE}")
    assert "elsewhere" in found.summary and "--gres" in found.remedy


@pytest.mark.parametrize(
    ("text", "said", "unsaid"),
    [
        (NONE, "nvidia-smi", "container"),
        (NONE + "srun -p gpu python a.py", "--gres=gpu:1", "container"),
        (NONE + "#SBATCH --gres=gpu:2", "asks for a GPU", "--gres"),
        (NONE + "docker run --gpus all img", "Container Toolkit", "--gpus"),
        (NONE + "singularity exec a.sif python a.py", "--nv", "--gpus"),
        (SEEN + "ray::Trainer.fit()\n" + NONE, "num_gpus", "nvidia-smi"),
        (BUS + "I run it without Docker.", "enlarge", "Start the container"),
        (BUS + "/dev/shm is 128g", "mapped file", "--shm-size"),
        (
            "module compiled against API version 0xf but this version of numpy is 0xd",
            "Update",
            "<2",
        ),
        ("nvcc fatal : Unsupported gpu architecture 'compute_90'\nH100", "CUDA 11.8", "?"),
        ("RuntimeError: CUDA error: invalid device ordinal", "nproc_per_node", "driver"),
        ("popen_spawn_win32.py\nAttributeError: Can't pickle local object 'f'", "top level", "?"),
        ("TCPStore(host, port)\nRuntimeError: Address already in use", "MASTER_PORT", "?"),
        (BUS + "docker run --shm-size=16g img", "further", "8g"),
        (BUS + "In Docker, even with num_workers=0.", "--shm-size", "num_workers"),
        ("CUDA out of memory, with a batch size of 1.", "checkpointing", "smaller batch"),
        ("CUDA out of memory, with batch_size=16.", "smaller batch", "checkpointing"),
        (BUS + "In a pod on Kubernetes.", "emptyDir", "--shm-size"),
        (BUS + "docker run --ipc=host img", "on the host", "--ipc"),
        ("Failed to find C compiler.\nOS: Windows 11", "Visual Studio", "Debian"),
        ("numpy.dtype size changed\n$ pip list\nnumpy 1.24.4", "Reinstall", "numpy<2"),
        ("Weights only load failed.\ntorch 2.4.1", "weights_only=False", "2.5.1"),
        ("RTX 5090, Python 3.8, torch 2.4.1+cu121: no kernel image", "needs Python 3.9", "?"),
    ],
)
def test_the_remedy_fits_the_setting(text, said, unsaid):
    remedy = first(text).remedy
    assert said in remedy and unsaid not in remedy


@pytest.mark.parametrize("torch", ["1.9.1+cu111", "1.12.1+cu116", "1.5.1+cu101"])
def test_a_toolkit_that_predates_the_gpu_is_replaced_by_one_that_knows_it(torch):
    found = first(f"nvrtc: error: invalid value for --gpu-architecture\nL40S, torch {torch}")
    assert "torch==2.0.0+cu118" in found.install


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (NCCL + "socketStartConnect: Connect to 10.0.0.2<1> failed : Timed out", 3, "network"),
        (NCCL + "Call to ibv_reg_mr failed", 3, "innermost"),
        ("OSError: image file is truncated\n" + DIED, 1, "innermost"),
        (f"OSError: CUDA out of memory.\n{CHAIN}OSError: Could not find nvcc", 1, "memory"),
        ("RuntimeError: An attempt has been made to start a new process before the\n"
         f"current process has finished.\n{DIED}", 1, "main script"),
    ],
)  # fmt: skip
def test_the_innermost_error_outranks_its_wrapper(text, line, words):
    result = diagnose(text=f"{text}\nThis is in Docker.")
    assert result.causes[0].evidence[0].line == line and words in result.causes[0].summary
    assert "died" not in str(result)


def test_a_warning_about_the_gpu_does_not_explain_a_failed_download():
    result = diagnose(text=OLD_LIST + "urllib.error.URLError: <urlopen error timed out>")
    assert result.cause == "unknown" and "HTTPS_PROXY" in str(result)


def test_a_wrapper_with_nothing_inside_stands():
    assert "without a reason" in first(NCCL + "\nIt stops there.").summary


def test_an_errors_own_advice_is_quoted_where_nothing_else_is_known():
    found = first("RuntimeError: view size is not compatible. Use .reshape(...) instead.")
    assert found.remedy == 'The error itself says: "Use .reshape(...) instead."'
    assert not diagnose(text="RuntimeError: odd. Please report a bug to PyTorch.").causes


def test_a_known_cause_has_no_weaker_rival_for_the_same_line():
    text = "torch.cuda.is_available() is False\ntorch 2.4.0+cu121\nDriver Version: 470.57"
    assert [found.cause for found in diagnose(text=text).causes] == ["driver_too_old"]
