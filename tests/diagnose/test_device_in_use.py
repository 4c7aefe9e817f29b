"""The verdict is about the device that the reporter uses, or means to."""

import pytest

from torch_matrix import diagnose
from torch_matrix.diagnosis.diagnosis import diagnose_text

TWO = "GPU 0: Tesla K40c\nGPU 1: Tesla T4\n"
NO_CUDA = "AssertionError: Torch not compiled with CUDA enabled\n"


@pytest.mark.parametrize(
    ("text", "arch"),
    [
        (TWO, "sm_35"),
        (TWO + "I set CUDA_VISIBLE_DEVICES=1.", "sm_75"),
        (TWO + "os.environ['CUDA_VISIBLE_DEVICES'] = '1'\nnet.to('cuda:0')", "sm_75"),
        (TWO + "python train.py --device 1", "sm_75"),
        ("GPU 0: Tesla T4\nCUDA_VISIBLE_DEVICES=3", "sm_75"),
        ("| 0 Tesla K80 Off |\n| 1 Tesla T4 Off |\ndocker run --gpus device=1 app", "sm_75"),
        ("We switched from a Tesla K80 to an A100.", "sm_80"),
        ("I replaced my GTX 970 with an RTX 4060.", "sm_89"),
        ("My colleague has a V100. Mine is an RTX 3060.", "sm_86"),
        ("A GT 730 drives the monitor, and an RTX 3090 trains.", "sm_86"),
        ("It works on an RTX 3060, but my old GT 730 fails.", "sm_35"),
    ],
)
def test_the_card_in_use(text, arch):
    assert diagnose_text(text).facts.value("gpu_arch") == arch


def test_an_older_second_card_is_blamed_only_if_selected():
    text = TWO + "torch 1.10.0+cu113\nCUDNN_STATUS_EXECUTION_FAILED\n"
    assert diagnose_text(text).cause == "unknown"
    assert diagnose_text(text + "CUDA_VISIBLE_DEVICES=0").cause == "arch_unsupported"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("torch 2.2.0+cpu on purpose, beside an RTX 3060. It is slow.", "unknown"),
        ("torch 2.2.0+cpu, RTX 3060. It is slow. I don't need the GPU.", "unknown"),
        (NO_CUDA + "I deliberately installed the CPU build.", "not_environment"),
        (NO_CUDA + "My laptop has no GPU.", "not_environment"),
        ("RuntimeError: Found no NVIDIA driver. We want to serve on CPU.", "not_environment"),
        (NO_CUDA + "It works if I don't use the GPU.", "cpu_only_build"),
        (NO_CUDA + "I don't want to train on the CPU.", "cpu_only_build"),
        (NO_CUDA + "I only use the CPU so far and want to use my GPU.", "cpu_only_build"),
        ("In the container I have no GPU: Found no NVIDIA driver", "no_gpu_access"),
    ],
)
def test_what_the_reporter_wants(text, cause):
    assert diagnose_text(text).cause == cause


def test_a_gpu_checkpoint_on_a_cpu_needs_map_location():
    text = "Attempting to deserialize object on a CUDA device\nI need to run it on CPU, 2.1.0+cpu"
    verdict = diagnose_text(text).verdict
    assert verdict.cause == "not_environment"
    assert "map_location" in verdict.remedy


def test_a_mac_is_offered_no_cuda_build():
    result = diagnose(text=NO_CUDA + "torch 2.3.0 on an M1 Mac")
    assert '"mps"' in result.causes[0].remedy
    assert (result.causes[0].install, result.implied) == (None, {})


def test_a_mac_beside_an_nvidia_card_is_only_a_terminal():
    verdict = diagnose_text(NO_CUDA + "I type on a MacBook.\nThe box has an A100.").verdict
    assert "mps" not in verdict.remedy
