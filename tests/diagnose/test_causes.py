"""The verdict follows from symptom and facts together, and an innocent set-up is not blamed."""

import re
from dataclasses import replace
from typing import get_args

import pytest

from torch_matrix.diagnosis import explain_cell
from torch_matrix.diagnosis.diagnosis import diagnose_text, questions_for
from torch_matrix.diagnosis.hypotheses import Cause, Support
from torch_matrix.diagnosis.signatures import load_signatures
from torch_matrix.model.result import Result
from torch_matrix.util.shipped_files import CASES

NO_ALGORITHM = "RuntimeError: Unable to find a valid cuDNN algorithm to run convolution\n"
NO_GPU = ">>> torch.cuda.is_available()\nFalse\n"
KEY_ERROR = "KeyError: 'labels'\n"
WORKER = "RuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly\n"
BUS_ERROR = "Bus error in worker. This might be caused by insufficient shared memory.\n"
AUTOBATCH = "CUDA out of memory. Tried to allocate 9 MiB\nAutoBatch: Using batch-size 9\n"
FLAGS = "".join(f"-gencode;arch=compute_{n},code=sm_{n};" for n in (37, 50, 60))

VERDICTS = {
    "arch_unsupported": [
        "ERROR: Detected NVIDIA Tesla K80 GPU, which is not supported by this container",
        NO_ALGORITHM + "torch 1.9.0+cu102, RTX 3090",
        "PyTorch version: 2.5.1+cu124\nGPU 0: NVIDIA GeForce RTX 5090",
        "RuntimeError: cublas runtime error\nI have an A100 and pytorch 1.1.0.",
        "CUDNN_STATUS_EXECUTION_FAILED with my RTX 3060 and CUDA 10.1",
        "CUDNN_STATUS_EXECUTION_FAILED, pytorch 1.0.0, CUDA 9.0, RTX 2070",
        "RuntimeError: CUDA error: no kernel image is\n   available for execution on the device",
        "Found GPU0 GeForce GT 730 which is of cuda capability 3.5.\n"
        "PyTorch no longer supports this GPU because it is too old.",
    ],
    "driver_too_old": [
        "The launcher complains that my driver is too old.",
        "Error 804: forward compatibility was attempted on non supported HW",
        NO_GPU + "torch 2.1.0+cu121\nDriver Version: 470.82.01",
        NO_GPU + "torch 2.1.0+cu121, nvidia-smi shows CUDA 11.4",
        "PyTorch version: 2.9.0+cu130\nIs CUDA available: False\nNvidia driver version: 550.90",
        "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.1",
    ],
    "cpu_only_build": [
        "Could not run 'aten::empty_strided' with arguments from the 'CUDA' backend.",
        NO_GPU + "torch 2.2.0+cpu",
        "My 4070 sits idle and training is slow.\ntorch   2.2.0+cpu",
        "AssertionError: Torch not compiled with CUDA enabled\ntorch 2.0.1, CUDA 11.8, in Docker",
        NO_GPU + "C:\\app\\Lib\\site-packages\\torch\nName: torch\nVersion: 2.3.0",
    ],
    "library_mismatch": [
        "CUDNN_STATUS_NOT_INITIALIZED. It goes away when I unset LD_LIBRARY_PATH.",
        r'[WinError 126] Error loading "C:\torch\lib\fbgemm.dll"',
        NO_ALGORITHM + "Could not load library libcudnn_cnn_infer.so.8",
        "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1",
        "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory",
    ],
    "out_of_memory": [
        NO_ALGORITHM + "Another job takes 10.5 of the 11 GB.",
        NO_ALGORITHM + "With fewer jobs at once it works.",
        AUTOBATCH + "RuntimeError: CUDA out of memory.",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        NO_ALGORITHM + "| N/A 60C P0 | 15980MiB / 16160MiB |",
        NO_ALGORITHM + "With a smaller batch it trains.",
        NO_ALGORITHM + "Batch size 32 fails. Batch size 8 is fine.",
        NO_ALGORITHM + "torch 1.9.0+cu111 CUDA:0 (Tesla T4, 15110MiB)\n 3/99  14.9G  0.1",
        WORKER + "RuntimeError: DataLoader worker (pid 7) is killed by signal: Killed. In Docker.",
    ],
    "shm_too_small": [
        BUS_ERROR + "Adding --shm-size=64g fixed it.",
        WORKER
        + "The SHMEM allocation limit is set to the default of 64MB.\ndocker run --ipc=host ...",
        WORKER + "docker run --gpus all app",
        "RuntimeError: unable to write to file </torch_18_2049>",
    ],
    "no_gpu_access": [
        NO_GPU + "NVIDIA-SMI 535.54 Driver Version: 536.23 CUDA Version: ERR!",
        NO_GPU + "docker run -it \\\n  -v /data:/data app",
        "CUDA driver version is insufficient for CUDA runtime version\n$ docker run app",
        "docker: Error response from daemon: could not select device driver",
        "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
        NO_GPU + "torch 2.1.0+cu121\nbash: nvidia-smi: command not found",
        "RuntimeError: No CUDA GPUs are available",
    ],
    "package_mismatch": [
        "RuntimeError: nms_impl: implementation for device cuda:0 not found.",
        r"[WinError 127] in C:\env\torchaudio\_extension\utils.py",
        "ImportError: _C.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",
        'torch 2.1.0\ntorchvision 0.19.0\nFile "/site-packages/torchvision/ops.py"\n'
        "AttributeError: 'NoneType' object has no attribute 'x'",
        "RuntimeError: Couldn't load custom C++ ops.",
        "RuntimeError: Numpy is not available",
    ],
    "known_bug": [
        "torch 1.4.0, in backward: CUDNN_STATUS_NOT_SUPPORTED",
        "torch 1.7.0a0+8deb4fe, an LSTM under autocast: CUDNN_STATUS_BAD_PARAM",
        "torch 1.13.1+cu117 on an RTX 4090: CUFFT_INTERNAL_ERROR",
    ],
    "not_environment": [
        AUTOBATCH + KEY_ERROR,
        "except torch.cuda.OutOfMemoryError:\n" + KEY_ERROR,
        WORKER + KEY_ERROR + "This is in Docker.",
        KEY_ERROR + "torch 1.9.0+cu102, RTX 3090",
        KEY_ERROR + "torch 2.2.0+cpu\nUserWarning: CUDA is not available\nGPU 0: Tesla T4",
        KEY_ERROR + "UserWarning: CUDA initialization: Found no NVIDIA driver on your system.",
        KEY_ERROR + "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.",
        KEY_ERROR + "torch 2.1.0\ntorchvision 0.15.2",
        "CUBLAS_STATUS_ALLOC_FAILED\nRuntimeError: CUDA error: device-side assert triggered",
    ],
    "unknown": [
        BUS_ERROR + "docker run --shm-size=64g app",
        "I read that people get CUDA out of memory with this model.",
        "In Docker the second GPU is not used.",
        "Ties come out in an odd order.\nPyTorch version: 2.1.0+cpu\nGPU 0: Tesla T4",
        "PyTorch version: 1.10.0+cu113\nGPU 0: GeForce GT 710\nGPU 1: GeForce RTX 3090",
        "NVIDIA-SMI 535.54 Driver Version: 536.23 CUDA Version: ERR!",
        NO_ALGORITHM + "torch 1.12.1+cu113, RTX 4090",
        NO_ALGORITHM + "torch 2.5.1+cu124, A100\nDriver Version: 535.104.05 CUDA Version: 12.2",
        NO_ALGORITHM + "torch 2.0.1+cu118\nCuda compilation tools, release 10.1, V10.1.243",
        NO_ALGORITHM + "torch 1.8.1 on an RTX 3090",
        NO_ALGORITHM + "A smaller batch still fails. Is the memory full?",
        NO_ALGORITHM + f"torch 1.12.1+cu113, RTX 3090\nNVCC architecture flags: {FLAGS}",
        NO_ALGORITHM
        + "UserWarning: Failed to load image Python extension: undefined symbol: _ZN2at",
        NO_ALGORITHM + "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions.",
        "torch 2.2.0+cpu, as I am not using a GPU. Why is the loss so high?",
        "I do not get CUDA out of memory, it just hangs.",
        "PyTorch version: 2.2.0+cpu\nGPU 0: Tesla T4\ntorch.sort gives an incorrect result",
        "torch 1.7.0, an LSTM under autocast: CUDNN_STATUS_BAD_PARAM",
        "torch 1.5.0, in backward: CUDNN_STATUS_NOT_SUPPORTED",
        WORKER + "docker run --shm-size=16g app",
        "NOTE: The SHMEM allocation limit is set to the default of 64MB.",
        '    211     raise AssertionError("Torch not compiled with CUDA enabled")',
        "W dso_loader.cc:64] dlerror: libcudart.so.11.0: cannot open shared object file",
        "torch 9.9.0, some GPU of the future",
        NO_GPU,
    ],
}


@pytest.mark.parametrize(
    ("cause", "text"), [(cause, text) for cause, texts in VERDICTS.items() for text in texts]
)
def test_verdict(cause, text):
    assert diagnose_text(text).cause == cause


def test_a_fault_that_does_not_explain_the_error_is_still_listed():
    findings = diagnose_text(KEY_ERROR + "torch 1.9.0+cu102, RTX 3090").hypotheses
    assert [(f.cause, f.confidence) for f in findings[1:]] == [("arch_unsupported", "possible")]


def test_the_remedy_names_the_nearest_build_and_the_evidence():
    verdict = diagnose_text(NO_ALGORITHM + "torch 1.9.0+cu102\nRTX 3090").verdict
    assert "torch==1.9.0+cu111" in verdict.install
    assert [line.number for line in verdict.evidence] == [1, 2, 3]


def test_on_windows_the_remedy_avoids_the_default_index():
    verdict = diagnose_text(NO_GPU + "Windows 11, torch 2.1.0+cpu, RTX 3060").verdict
    assert "torch==2.1.0+cu121" in verdict.install


def test_asks_only_for_what_is_missing():
    question = questions_for(diagnose_text(NO_ALGORITHM + "torch 1.9.0+cu111"))[0]
    assert question.endswith("leaves out: the GPU, the driver.")


@pytest.mark.parametrize("signature", load_signatures(), ids=lambda signature: signature.id)
def test_signatures_are_well_formed(signature):
    for pattern in (*signature.match, *signature.also, *signature.unless):
        assert re.compile(pattern).pattern == pattern.lower()
    assert signature.cause in get_args(Cause)
    assert (signature.cause == "unknown") == (signature.level == Support.NONE)
    assert not signature.case or (CASES / signature.case / "case.yaml").is_file()


def cell(message, status="fail", torch="1.9.0+cu102", **more):
    return Result("e", torch, "docker", "gpu", "case", {}, status, message, **more)


def test_a_cell_is_explained_by_what_it_loaded():
    assert explain_cell(cell(NO_ALGORITHM, arch="8.6"), {}).cause == "arch_unsupported"
    assert explain_cell(cell(NO_ALGORITHM, arch="7.0"), {}) is None
    assert (
        explain_cell(cell(WORKER, stack="s"), {"s": {"shm_size": 64 << 20}}).cause
        == "shm_too_small"
    )
    assert explain_cell(cell(WORKER, stack="s"), {"s": {"shm_size": 8 << 30}}) is None


def test_a_cell_is_explained_from_its_log(tmp_path):
    (tmp_path / "cell.log").write_text("cuDNN version incompatibility: PyTorch was compiled")
    result = cell("exit status 1", log="cell.log", folder=tmp_path)
    assert explain_cell(result, {}).cause == "library_mismatch"


@pytest.mark.parametrize(
    "result",
    [cell("CUDA out of memory", "pass"), cell(KEY_ERROR), cell("", arch="9.0"), cell("", torch="")],
)
def test_nothing_is_said_where_nothing_is_known(result):
    assert explain_cell(result, {}) is None


def test_an_apptainer_cell_is_in_a_container():
    no_gpu = replace(cell(NO_GPU, torch=""), backend="apptainer")
    assert "inside a container" in explain_cell(no_gpu, {}).summary
    assert explain_cell(replace(no_gpu, backend="local"), {}) is None


@pytest.mark.parametrize("backend", ["apptainer", "local"])
def test_a_backend_without_its_own_shm_is_not_told_to_size_it(backend):
    assert "--shm-size" in explain_cell(cell(BUS_ERROR), {}).remedy
    explanation = explain_cell(replace(cell(BUS_ERROR), backend=backend), {})
    assert explanation.cause == "shm_too_small"
    assert "--shm-size" not in explanation.remedy and "on the host" in explanation.remedy
    assert explain_cell(replace(cell(WORKER), backend=backend), {}) is None
