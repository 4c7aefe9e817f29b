"""Messy, hostile and huge input."""

import gzip
import json
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from torch_matrix.diagnosis.diagnosis import diagnose_text
from torch_matrix.diagnosis.experiment import matrix_text
from torch_matrix.diagnosis.result import result_of
from torch_matrix.diagnosis.text import MAX_BYTES, Paste, decode
from torch_matrix.errors import InputError
from torch_matrix.spec.matrix_file import MatrixFile

REPORT = (
    "Voilà:\nPyTorch version: 1.9.0\nCUDA used to build PyTorch: 10.2\nGPU 0: GeForce RTX 3080\n"
    "RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED\n"
)
PIECES = [
    "torch", "pytorch", "PyTorch version: ", "torchvision", "CUDA", "cuDNN", "Driver Version: ",
    "CUDA used to build PyTorch: ", "None", "python", "RTX ", "3090", "A100", "sm_86", "0.4.1",
    "1.4", "1.8.2", "2.1.0", "3.9.0", "1.7.0a0", ".dev1", ".post2", "+cu118", "+cpu", "10.2", "9.0",
    "8005", "470.57", "pip install ", "conda install ", "==", "-c conda-forge", "py3.8_cpu_0",
    "FROM pytorch/pytorch:", "nvcr.io/nvidia/pytorch:", "docker run ", "--shm-size ", "\\", "\n",
    "no kernel image", "CUDNN_STATUS_NOT_SUPPORTED", "backward",
    "is_available() False", "ValueError: x",
    "supports CUDA capabilities sm_37 ", "operator torchvision::nms does not exist", "bus error",
    'File "/site-packages/torchvision/a.py", line 1, in <module>\n', "import ", "transformers ",
    "module 'torch' has no attribute 'xpu'", "No module named 'triton.ops'", "xformers==0.0.23",
    "undefined symbol: _ZN2at", "OSError: ", "aarch64", "+rocm6.1", "Disabling PyTorch because",
    "PyTorch >= ", "Failed to find C compiler", "on Colab ", "(8.0) - (12.0)", "3.9.0+pt20cu118",
    "\x1b[31m", "\x1b]0;x\x07", "\u202e", "٣.٣", "$(id)", "'", " ", " ", " ",
]  # fmt: skip


def reading(text):
    result = result_of(diagnose_text(text))
    return result.environment, result.cause


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "gb18030"]
)
def test_encodings(encoding):
    data = REPORT.replace("\n", "\r\n").encode(encoding)
    assert reading(decode(data, "report")) == reading(REPORT)


@pytest.mark.parametrize(
    ("sentence", "encodings"),
    [
        ("Обучение падает на первой итерации, драйвер 470.57", ["cp1251", "koi8_r"]),
        ("学習を始めるとエラーが出ます。ドライバは 470.57 です。", ["cp932", "euc_jp"]),
        ("학습을 시작하면 오류가 발생합니다. 드라이버 버전은 470.57 입니다.", ["cp949"]),
        ("训练的时候报错了。显卡驱动是 470.57", ["gb18030"]),
        ("\x1b[31m✗\x1b[0m 9%|█▏  |\r" * 50 + "# coding: latin1, driver 470.57", []),
    ],
    ids=["Russian", "Japanese", "Korean", "Chinese", "terminal"],
)
def test_languages_in_their_code_pages(sentence, encodings):
    text = f"{sentence}\n{REPORT.partition(':')[2]}"
    for encoding in [*encodings, "utf-8", "utf-16"]:
        assert decode(text.encode(encoding), "report") == text
    assert reading(text)[0]["driver"] == "470.57"


@pytest.mark.parametrize(
    "form",
    ["> {}", "- **{}**", "app_1  | 2024-01-02T03:04:05Z {}", "\x1b[1;31m{}\x1b[0m", "<p>{}</p>"],
)
def test_decorated_lines(form):
    text = "\n".join(map(form.format, REPORT.splitlines()))
    assert reading(text) == reading(REPORT)
    assert reading(text)[1] == "arch_unsupported"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (gzip.compress(REPORT.encode(), mtime=0), "not text"),
        (bytes(range(256)), "not text"),
    ],
)
def test_refusals(data, words):
    with pytest.raises(InputError, match=words):
        decode(data, "report")


def test_past_the_limit():
    with pytest.raises(InputError, match="64 MiB"):
        decode(b"x" * (MAX_BYTES + 1), "report")


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join))
def test_any_text_gives_clean_output_and_a_valid_matrix(text):
    diagnosis = diagnose_text(text)
    assert all(line.isprintable() for line in str(result_of(diagnosis)).split("\n"))
    for fact in json.loads(result_of(diagnosis).to_json())["stated"].values():
        assert 1 <= fact["line"] <= 1 + text.count("\n") + text.count("\r")
    matrix = matrix_text(diagnosis)
    assert "$(" not in matrix
    assert MatrixFile.model_validate(yaml.safe_load(matrix)).include


@given(st.binary(max_size=200))
def test_any_bytes_are_read_or_refused(data):
    try:
        text = decode(data, "report")
    except InputError as error:
        assert error.remedy
    else:
        assert str(result_of(diagnose_text(text))).startswith("Cause: ")


def training_log(size, separator):
    line = "2024-01-02 INFO epoch {0} step {1} loss 0.{1} lr 1e-4 cuda:0 torch.float16 batch 32"
    return separator.join(line.format(n // 999, n) for n in range(size // 88))


def seconds(text):
    start = time.process_time()
    assert reading(f"{text}\n{REPORT}") == reading(REPORT)
    return time.process_time() - start


@pytest.mark.parametrize(
    "make",
    [
        lambda size: training_log(size, "\n"),
        lambda size: training_log(size, " "),
        lambda size: "x" * size,
        lambda size: "torch version is " * (size // 17),
        lambda size: 'I had "CUDA out of memory" but fixed that, now <!-- ' * (size // 52) + "-->",
    ],
    ids=["log", "one line", "no blanks", "labels without values", "cures"],
)
def test_time_is_linear_up_to_20_mb(make):
    small, large = seconds(make(2_000_000)), seconds(make(20_000_000))
    assert large < 25 * small + 1
    assert large < 30


def test_the_middle_of_a_long_log_keeps_only_relevant_lines():
    ids = (str(n).translate(str.maketrans("0123456789", "ghijklmopq")) for n in range(20_000))
    log = "".join(f"INFO worker got request {name} for the model\n" for name in ids)
    telling = "INFO worker got request torch==2.1.0 for the model"
    lines = Paste(f"{log}{telling}\n{log.upper()}").lines
    assert len(lines) < 6000
    assert telling in [line.text for line in lines]
