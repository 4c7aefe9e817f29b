"""Each format gives its facts, and nothing that it does not state."""

import pytest

from torch_matrix import diagnose

READINGS = {
    "collect_env": (
        """PyTorch version: 2.3.1+cu121
        CUDA used to build PyTorch: 12.1
        Python version: 3.11.4 (main, Jul 5 2023) [GCC 11.2.0] (64-bit runtime)
        CUDA runtime version: 11.5.119
        GPU models and configuration: GPU 0: NVIDIA L40S
        Nvidia driver version: 535.54.03
        cuDNN version: Probably one of the following:
        /usr/lib/x86_64-linux-gnu/libcudnn.so.8.9.7
        [pip3] nvidia-cudnn-cu12==8.9.2.26
        [pip3] pytorch-lightning==1.9.5""",
        "torch=2.3.1 cuda=12.1 python=3.11 gpu_arch=sm_89 driver=535.54.03",
    ),
    "collect_env of a CPU build": (
        "PyTorch version: 1.4.0\nCUDA used to build PyTorch: None\nCUDA runtime version: 10.1.243",
        "torch=1.4.0 cuda=cpu",
    ),
    "collect_env without torch": (
        "PyTorch version: N/A\nCUDA used to build PyTorch: N/A\nCUDA runtime version: 11.8.89\n"
        "[conda] pytorch 2.0.1 py3.9_cuda11.7_cudnn8.5.0_0 pytorch",
        "torch=2.0.1 cuda=11.7 cudnn=8.5.0 python=3.9",
    ),
    "collect_env on one line": (
        "PyTorch version: 1.9.0 Is debug build: False CUDA used to build PyTorch: 11.1 OS: Linux "
        "Python version: 3.8 (64-bit runtime) CUDA runtime version: 10.1.243 GPU 0: A100-SXM4-40GB "
        "Nvidia driver version: 470.57.02 cuDNN version: Could not collect",
        "torch=1.9.0 cuda=11.1 python=3.8 gpu_arch=sm_80 driver=470.57.02",
    ),
    "vLLM's aligned dump": (
        "PyTorch version              : 2.7.0+cu126\nCUDA used to build PyTorch   : 12.6\n"
        "CUDA runtime version         : 12.8.93\nNvidia driver version        : 570.86.15",
        "torch=2.7.0 cuda=12.6 driver=570.86.15",
    ),
    "mmengine with log prefixes": (
        """01/02 03:04:05 - mmengine - INFO - PyTorch: 1.12.1
        01/02 03:04:05 - mmengine - INFO - NVCC: Cuda compilation tools, release 11.6, V11.6.55
        01/02 03:04:05 - mmengine - INFO - PyTorch compiling details: PyTorch built with:
          - CUDA Runtime 11.3
          - CuDNN 8.3.2  (built against CUDA 11.5)
        MMCV CUDA Compiler: 11.6""",
        "torch=1.12.1 cuda=11.3 cudnn=8.3.2",
    ),
    "mmcv as a Python dict": (
        "OrderedDict([('Python', '3.8.1 (default, Jan 8 2020)'), ('GPU 0', 'Tesla T4'), "
        "('PyTorch', '1.13.1'), ('PyTorch compiling details', 'PyTorch built with:\\n  - CUDA "
        "Runtime 11.7\\n  - CuDNN 8.5\\n  - Magma 2.6.1')])",
        "torch=1.13.1 cuda=11.7 cudnn=8.5 python=3.8 gpu_arch=sm_75",
    ),
    "detectron2": (
        "CUDA compiler    CUDA 11.1\nPyTorch     1.10.0 @/x/torch\nGPU 0   Mystery (arch=8.0)",
        "torch=1.10.0 gpu_arch=sm_80",
    ),
    "Ultralytics on the CPU": (
        "Ultralytics 8.3.1 Python-3.12.3 torch-2.4.1 CPU (Intel Core i7-1065G7)",
        "torch=2.4.1 python=3.12",
    ),
    "yolo checks": ("torch    ✅ 2.2.0+cu118>=1.8.0\nCUDA     11.8", "torch=2.2.0 cuda=11.8"),
    "diffusers": (
        "- PyTorch version (GPU?): 2.1.2 (True)\n- Accelerator: NVIDIA A10G, 23028 MiB",
        "torch=2.1.2 gpu_arch=sm_86",
    ),
    "nvidia-smi": (
        """| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4 |
        |   0  Tesla P100-PCIE...  Off  | 00000000:00:04.0 Off |    0 |
        |    0   N/A  N/A      3090      C   python      2080MiB |
        torch 2.4.0""",
        "torch=2.4.0 gpu_arch=sm_60 driver=550.54.15",
    ),
    "nvidia-smi with a name cut short": (
        "|   0  GeForce RTX 208...  Off  | 00000000:01:00.0  On |",
        "gpu_arch=sm_75",
    ),
    "pip freeze": (
        "pytorch-ignite==0.4.1\ntorch==1.6.0+cu101\ntorchaudio==0.6.0\nfacenet-pytorch==2.5.2",
        "torch=1.6.0 cuda=10.1",
    ),
    "pip's log": (
        "Found existing installation: torch 1.13.1\nUninstalling torch-1.13.1:\n"
        "Successfully uninstalled torch-1.13.1\nSuccessfully installed sympy-1.12 torch-2.0.1",
        "torch=2.0.1",
    ),
    "a wheel's name": (
        "Downloading torch-2.0.1%2Bcu118-cp310-cp310-win_amd64.whl (2619.1 MB)",
        "torch=2.0.1 cuda=11.8 python=3.10",
    ),
    "conda's plan beats the command": (
        "conda install pytorch cudatoolkit=11.3 -c pytorch\n"
        "  pytorch   pytorch/linux-64::pytorch-1.11.0-py3.9_cpu_0",
        "torch=1.11.0 cuda=cpu python=3.9",
    ),
    "conda's update": (
        "pytorch  1.7.1-py3.8_cuda11.0.221_cudnn8.0.5_0 --> 1.8.0-py3.8_cpu_0",
        "torch=1.8.0 cuda=cpu python=3.8",
    ),
    "environment.yml": (
        "  - python=3.7.9=h7579374_0\n  - pytorch=1.6.0=py3.7_cuda10.2.89_cudnn7.6.5_0",
        "torch=1.6.0 cuda=10.2 cudnn=7.6.5 python=3.7",
    ),
    "an image's tag": (
        "FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-devel",
        "torch=2.1.0 cuda=11.8",
    ),
    "an install over an image": (
        "FROM pytorch/pytorch:1.5-cuda10.1-cudnn7-devel\nRUN pip install torch==1.9.0",
        "torch=1.9.0",
    ),
    "a command over several lines": (
        "FROM nvidia/cuda:12.2.0-base-ubuntu22.04\nRUN pip install \\\n  torch==2.1.1 \\\n"
        "  --index-url https://example.org/whl/cu118",
        "torch=2.1.1 cuda=11.8",
    ),
    "NGC's banner": (
        "NVIDIA Release 23.05 (build 1)\nPyTorch Version 2.0.0a0+1767026",
        "torch=2.0.0a0",
    ),
    "a prompt": (
        ">>> torch.__version__\n'1.10.2'\n>>> torch.version.cuda\n'11.3'\n"
        ">>> torch.backends.cudnn.version()\n8200\n>>> torch.cuda.get_device_capability()\n(8, 6)",
        "torch=1.10.2 cuda=11.3 cudnn=8.2.0 gpu_arch=sm_86",
    ),
    "a web UI's footer": (
        "version: v1.6.0  •  python: 3.10.6  •  torch: 2.0.1+cu118  •  xformers: N/A",
        "torch=2.0.1 cuda=11.8 python=3.10",
    ),
    "a path on Windows": (r'File "C:\Python39\lib\site-packages\torch\x.py"', "python=3.9"),
    "an issue template": (
        " - PyTorch Version (e.g., 1.0): 1.7.1\n - CUDA/cuDNN version: 11.0 / 8.0.5\n"
        " - GPU models and configuration: 2x TITAN V",
        "torch=1.7.1 cuda=11.0 cudnn=8.0.5 gpu_arch=sm_70",
    ),
    "a Markdown table": (
        "| PyTorch | **2.2.2** |\n| Python | `3.9.18` |\n| GPU | GTX1660Ti |\n| Driver | 551.23 |",
        "torch=2.2.2 python=3.9 gpu_arch=sm_75 driver=551.23",
    ),
    "Chinese": (
        "显卡是3070\uff0cpytorch版本为1.7.0\uff0ccuda版本10.2\uff0c驱动版本\uff1a460.91",
        "torch=1.7.0 cuda=10.2 gpu_arch=sm_86 driver=460.91",
    ),
    "Japanese": ("PyTorchのバージョンは1.13.1、GPUはRTX4080です", "torch=1.13.1 gpu_arch=sm_89"),
    "Russian": ("Версия torch: 2.1.0, драйвер 537.13", "torch=2.1.0 driver=537.13"),
    "a CUDA that the release never had": ("I use torch 1.7.1 and CUDA 12.2.", "torch=1.7.1"),
    "the driver's CUDA": ("torch 2.1.0, and nvidia-smi says CUDA 12.1", "torch=2.1.0"),
    "the version that works": (
        "It works with torch 1.9.1 on a V100, but fails with torch 1.10.0 on my A6000.",
        "torch=1.10.0 gpu_arch=sm_86",
    ),
    "a working machine first": (
        "Works here:\ntorch 1.8.1\nTesla T4\n\nFails here:\ntorch 1.9.0\nTesla K80",
        "torch=1.9.0 gpu_arch=sm_37",
    ),
    "versions after the error": (
        "I get RuntimeError: bad shape with pytorch 1.7.1, cuda 10.1 (see https://x.org/torch)",
        "torch=1.7.1 cuda=10.1",
    ),
    "brackets": ("the pytorch package (version 1.7.1)", "torch=1.7.1"),
    "an upgrade": ("It broke when I went from torch 1.7 to torch 1.8.", "torch=1.8"),
    "a request": ("Please add support for the RTX 5090", "gpu_arch=sm_120"),
    "a correction": ("torch 1.10.0+cu113\nIt is actually torch 1.7.1.", "torch=1.7.1"),
    "an upgrade that did not help": (
        "torch 1.13.1+cu117\nI upgraded to torch 2.1.0+cu121, and it is still there.",
        "torch=2.1.0 cuda=12.1",
    ),
    "an upgrade that helped": (
        "torch 1.6.0\nI upgraded to torch 1.9.0 and it works.",
        "torch=1.6.0",
    ),
    "a move that broke it": ("It began when I moved from torch 2.1.2 to 2.2.0", "torch=2.2.0"),
    "a move that cured it": ("Going from torch 2.2.0 to 2.1.2 fixes it", "torch=2.2.0"),
    "before and after": (
        "Before:\n>>> torch.__version__\n1.4.0\nAfter:\n>>> torch.__version__\n1.5.0",
        "torch=1.5.0",
    ),
    "several values in one print": (
        "print(torch.__version__, torch.version.cuda)\n1.12.1 11.3",
        "torch=1.12.1 cuda=11.3",
    ),
    "nvidia-smi as CSV": (
        "name, driver_version\nTesla T4, 535.54.03",
        "gpu_arch=sm_75 driver=535.54.03",
    ),
    "a process id in nvidia-smi": ("| 0 N/A N/A 2080 G /usr/lib/xorg/Xorg 4MiB |", ""),
    "a Jetson": ("torch-2.1.0a0 CUDA:0 (Orin, 7620MiB)", "torch=2.1.0a0 gpu_arch=sm_87"),
    "a release in a message": ("UnpicklingError: load failed. (1) In PyTorch 2.6, we changed", ""),
    "what is asked for": ("The README requires torch 1.4 and Python 3.6+. torch>=1.7 too.", ""),
    "a deprecation": ("UserWarning: this will be removed in PyTorch 2.4", ""),
    "numbers that are no GPU": (
        'On the GPU, a 1080 x 1920 frame fails.\nFile "gpu.py", line 3090, in f\nshape [2080, 4]\n'
        "loss 0.4090, a 1080p video, the T4 step, commit a100f3",
        "",
    ),
}


@pytest.mark.parametrize(("text", "expected"), READINGS.values(), ids=READINGS)
def test_reads(text, expected):
    environment = diagnose(text=text).environment
    stated = {name: value for name, value in environment.items() if value}
    assert stated == dict(pair.split("=") for pair in expected.split())


def test_four_cudas_stay_apart_and_name_their_lines():
    stated = diagnose(
        text="FROM nvidia/cuda:11.7.1-devel-ubuntu20.04\n"
        "NVIDIA-SMI 535.86.05 Driver Version: 535.86.05 CUDA Version: 12.2\n\n"
        "Cuda compilation tools, release 11.6, V11.6.124\n"
        "torch 2.0.1+cu118"
    ).stated
    assert {n: (f.value, f.line) for n, f in stated.items() if "cuda" in n} == {
        "image_cuda": ("11.7", 1),
        "driver_cuda": ("12.2", 2),
        "nvcc_cuda": ("11.6", 4),
        "cuda": ("11.8", 5),
    }


def test_what_the_catalogue_implies_is_not_stated():
    result = diagnose(text="torch 1.8.1+cu111")
    assert result.environment["cudnn"] is None
    assert result.implied["cudnn"] == "8.0.5"
