"""A traceback says which package failed against which, and the catalogue what would fit."""

import ast

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix import diagnose
from torch_matrix.diagnosis import explain_cell
from torch_matrix.diagnosis.diagnosis import diagnose_text
from torch_matrix.diagnosis.experiment import matrix_text
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.signatures import load_signatures
from torch_matrix.model.result import Result
from torch_matrix.spec.matrix_file import MatrixFile

SITE = "/venv/lib/python3.10/site-packages"
SYMBOL = "undefined symbol: _ZN3c104cuda9SetDeviceEi"
CODEC = (
    "RuntimeError: Could not load libtorchcodec. Likely causes:\n"
    "  1. FFmpeg is not properly installed in your environment. We support versions 4 to 7.\n"
    "  2. The PyTorch version (2.8.0+cu128) is not compatible with this version of TorchCodec.\n"
    "FFmpeg version 7: libavutil.so.59: cannot open shared object file\n"
)


def traceback(error, *frames):
    """Return a traceback from frames like `path function source`, the outermost first."""
    lines = ["Traceback (most recent call last):"]
    for path, function, source in (frame.split(" ", 2) for frame in frames):
        folder = "/app" if path == "run.py" else SITE
        lines += [f'  File "{folder}/{path}", line 9, in {function}', f"    {source}"]
    return "\n".join([*lines, error, ""])


NO_XPU = traceback(
    "AttributeError: module 'torch' has no attribute 'xpu'",
    "run.py <module> from diffusers import AutoencoderKL",
    "diffusers/utils/peft_utils.py <module> DEVICES = [torch.xpu]",
    "torch/__init__.py __getattr__ raise AttributeError(name)",
)
OLD_TRITON_API = traceback(
    "ImportError: cannot import name 'triton_key' from 'triton.compiler.compiler' (/x/compiler.py)",
    "torch/_inductor/codecache.py get_system from triton.compiler.compiler import triton_key",
)
KEYWORD = "TypeError: Accelerator.__init__() got an unexpected keyword argument 'dispatch_batches'"

# The report, words of the summary, and words of the remedy or of the command.
MISMATCHES = {
    "a name that came later": ("torch 2.2.2\n" + NO_XPU, "diffusers uses torch.xpu", "torch==2.3"),
    "triton for another torch": ("torch 2.7.1\n" + OLD_TRITON_API, "torch uses", "triton==3.3.*"),
    "a name that was removed": (
        traceback(
            "ModuleNotFoundError: No module named 'triton.ops'",
            "bitsandbytes/triton/matmul.py <module> from triton.ops.matmul_perf_model import x",
        ),
        "bitsandbytes uses triton.ops",
        "0.45.1",
    ),
    "packages that are not listed": (
        traceback(
            f"ImportError: cannot import name 'b' from 'base' ({SITE}/base/__init__.py)",
            "plugin/__init__.py <module> from base import b",
        ),
        "plugin uses base.b",
        "Update base. If that does not help, update plugin",
    ),
    "a changed signature": (
        traceback(KEYWORD, "transformers/trainer.py create self.accelerator = Accelerator("),
        "transformers calls",
        "Update the function's package",
    ),
    "xformers": (
        f"torch 2.4.0\nxformers 0.0.23\nImportError: {SITE}/xformers/_C.so: {SYMBOL}",
        "xformers 0.0.23 is made for torch==2.1.1",
        "xformers==0.0.27.post2",
    ),
    "vLLM": (
        f"torch==2.7.0\nvllm==0.8.5\nImportError: {SITE}/vllm/_C.abi3.so: {SYMBOL}",
        "vllm 0.8.5 is made for torch==2.6.0",
        "vllm==0.9.2",
    ),
    "a torch in the local version": (
        f"torch 2.5.1\ntorch_sparse 0.6.18+pt21cu121\nOSError: {SITE}/torch_sparse/_v.so: {SYMBOL}",
        "torch-sparse 0.6.18 is made for torch==2.1.*",
        "data.pyg.org",
    ),
    "flash-attn by its module": (
        f"ImportError: /x/flash_attn_2_cuda.cpython-310-x86_64-linux-gnu.so: {SYMBOL}",
        "flash-attn",
        "--no-build-isolation",
    ),
    "torchcodec": ("torchcodec 0.4.0\n" + CODEC, "made for torch==2.7.*", "torchcodec==0.7.*"),
    "transformers": (
        "Disabling PyTorch because PyTorch >= 2.1 is required but found 2.0.1\n"
        + traceback("NameError: name 'nn' is not defined", "transformers/a.py <module> x = nn"),
        "transformers asks for a later torch",
        "torch==2.1.2",
    ),
    "an error while one package loads another": (
        traceback(
            "ValueError: no such option",
            "run.py <module> import peft",
            "peft/__init__.py <module> register(option=1)",
            "torch/library.py register raise ValueError(text)",
        ),
        "peft fails inside torch while it is imported",
        "Update torch",
    ),
    "a package that lacks a part of itself": (
        traceback(
            "ImportError: cannot import name 'a' from 'transformers.utils'",
            "transformers/trainer.py <module> from .utils import a",
        ),
        "files of two releases",
        "Restart Python",
    ),
    "a lazy importer, which is not the one to blame": (
        traceback(
            "RuntimeError: Failed to import transformers.trainer because of the following error:\n"
            "No module named 'torch._six'",
            "transformers/utils/import_utils.py _get_module raise RuntimeError(",
        ),
        "The code uses torch._six",
        "older torch",
    ),
    "a name that came and went": (
        OLD_TRITON_API,
        "came with triton 3.0, and went in 3.5",
        "the triton that torch requires",
    ),
    "a crash after a command": (
        "torch==2.6.0\nvllm==0.6.2\n$ vllm serve model\nSegmentation fault (core dumped)",
        "vllm 0.6.2 is made for torch==2.4.0",
        "vllm==0.8.5.post1",
    ),
    "releases that fit, and builds that do not": (
        f"torch 2.5.1\ntorchaudio 2.5.1\nOSError: {SITE}/torchaudio/lib/a.so: {SYMBOL}",
        "The package is torchaudio",
        "install both from one index",
    ),
    "IPython's frames": (
        f"File {SITE}/peft/tuners/lora.py:20, in f(x)\n---> 20 y = torch.nosuch(x)\n"
        "AttributeError: module 'torch' has no attribute 'nosuch'",
        "peft uses torch.nosuch",
        "Update torch. If that does not help, update peft",
    ),
}
INNOCENT = {
    "a typing error": traceback(
        "AttributeError: module 'torch' has no attribute 'tensr'", "run.py <module> torch.tensr(1)"
    ),
    "a circular import": traceback(
        "ImportError: cannot import name 'a' from partially initialized module 'torch'",
        "timm/a.py <module> from torch import a",
    ),
    "an import that the program survived": NO_XPU + traceback("KeyError: 'labels'", "run.py f x"),
    "an optional package": "ModuleNotFoundError: No module named 'sageattention'\nStarting\n"
    + traceback("RuntimeError: CUDA error: misaligned address", "run.py f x"),
    "the user's own argument": traceback(KEYWORD, "run.py <module> Accelerator(x=1)"),
    "an argument passed on": traceback(KEYWORD, "transformers/a.py load return cls(**kwargs)"),
    "a mismatch beside a bad shape": "torch 2.4.0\ntorchvision 0.16.0\n"
    + traceback("RuntimeError: Sizes of tensors must match", "torchvision/ops.py nms cat(x)"),
    "a crash of another program": "torch==2.6.0\nvllm==0.6.2\n$ python a.py\nSegmentation fault",
    "a package that is run, not imported": traceback(
        "ValueError: no such option",
        "runpy.py _run_code exec(code, run_globals)",
        "vllm/server.py <module> main()",
        "torch/library.py register raise ValueError(text)",
    ),
    "a nightly torch": "torch 2.9.0.dev20250701\ntorchvision 0.22.0\n"
    + traceback("RuntimeError: odd", "torchvision/ops.py nms cat(x)"),
}


@pytest.mark.parametrize(("text", "summary", "advice"), MISMATCHES.values(), ids=MISMATCHES)
def test_mismatch(text, summary, advice):
    result = diagnose(text=text)
    found = result.causes[0]
    assert result.cause == "package_mismatch"
    assert summary in found.summary
    assert advice in f"{found.remedy} {found.install}"


@pytest.mark.parametrize("text", INNOCENT.values(), ids=INNOCENT)
def test_no_alarm(text):
    assert diagnose(text=text).cause in ("unknown", "not_environment")


@pytest.mark.parametrize(
    ("source", "cause"), [("raise ValueError(text)", "not_environment"), ("a, b = x", "unknown")]
)
def test_the_user_is_blamed_only_for_an_error_that_a_package_means(source, cause):
    assert diagnose(text=traceback("ValueError: x", f"vllm/a.py f {source}")).cause == cause


def test_a_torchcodec_that_fits_lacks_ffmpeg():
    result = diagnose(text="torchcodec 0.7.0\n" + CODEC)
    assert (result.cause, result.environment["torch"]) == ("missing_tool", "2.8.0")


def test_a_cell_is_explained_by_its_installed_packages():
    error = f"OSError: {SITE}/torchaudio/lib/libtorchaudio.so: {SYMBOL}"
    result = Result("e", "2.2.2", "local", "cpu", "case", {}, "fail", error, stack="s")
    stack = {"packages": {"torchaudio": "2.4.0", "tqdm": "4.66.0"}}
    explanation = explain_cell(result, {"s": stack})
    assert "torchaudio 2.4.0 is made for torch==2.4.0" in explanation.summary
    assert "torchaudio==2.2.2" in explanation.remedy


def experiment(text, folder):
    """Return the environments that --init writes, and its script."""
    file = diagnose(text=text, init=folder).matrix_file
    script = folder / "cases" / "fault.py"
    entries = {entry.pop("name"): entry for entry in yaml.safe_load(file.read_text())["include"]}
    return entries, script.read_text() if script.exists() else ""


def test_the_failing_import_is_the_case_and_the_cure_changes_one_thing(tmp_path):
    found, script = experiment("torch 2.2.2, diffusers 0.35.1\n" + NO_XPU, tmp_path)
    assert script == "from diffusers import AutoencoderKL\n"
    assert found["reported"]["packages"] == {"diffusers": "0.35.1"}
    assert found["other-torch"] == found["reported"] | {"torch": "2.3.1"}


def test_releases_that_a_resolver_refuses_are_installed_all_the_same(tmp_path):
    text = "torch 2.1.0\ntorchvision 0.18.0\noperator torchvision::nms does not exist"
    found, script = experiment(text, tmp_path)
    assert script == "import torchvision\n"
    assert found["reported"]["no_deps"]
    assert found["reported"]["packages"] == {"torchvision": "0.18.0", "pillow": "latest"}
    assert found["other-torchvision"]["packages"] == {"torchvision": "0.16.0"}
    assert "no_deps" not in found["other-torchvision"]


@pytest.mark.parametrize("stated", ["", "torch 2.4.1\n", "torchaudio 2.3.1\n"])
def test_stand_ins_do_not_fit_each_other_and_the_cure_does(tmp_path, stated):
    found, _ = experiment(f"{stated}OSError: {SITE}/torchaudio/a.so: {SYMBOL}", tmp_path)
    fits = {name: env["torch"] == env["packages"]["torchaudio"] for name, env in found.items()}
    assert not fits.pop("nearest")
    assert list(fits.values()) == [True]


def test_a_mismatch_of_builds_is_not_said_to_be_set_up(tmp_path):
    text = MISMATCHES["releases that fit, and builds that do not"][0]
    written = diagnose(text=text, init=tmp_path).matrix_file.read_text()
    assert "may pass everywhere" in written
    assert "should pass" not in written


VERSIONS = ["", "0.0.23", "0.7.0.dev20250929", "0.18", "2.1.0", "2.6.0+cu124", "3.2.0", "9.9"]


@given(
    st.sampled_from([text for text, *_ in MISMATCHES.values()]),
    st.dictionaries(st.sampled_from(sorted(known_packages())), st.sampled_from(VERSIONS)),
)
def test_any_releases_give_an_experiment_whose_sides_differ(error, stated):
    listing = "".join(f"[pip3] {name}=={version}\n" for name, version in stated.items())
    matrix = yaml.safe_load(matrix_text(diagnose_text(listing + error)))
    assert MatrixFile.model_validate(matrix).include
    first, *others = ({k: v for k, v in env.items() if k != "name"} for env in matrix["include"])
    assert first not in others


def test_a_missing_compiler_is_added_to_the_reporters_image(tmp_path):
    image = "pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime"
    found, script = experiment(f"FROM {image}\nRuntimeError: Failed to find C compiler.", tmp_path)
    assert "torch.compile" in script
    assert found["image"] == {"image": image, "backend": "docker"}
    assert found["image-cured"] == found["image"] | {"apt": ["build-essential"]}


def test_nothing_of_a_strangers_is_installed_or_run(tmp_path):
    text = traceback(
        "AttributeError: module 'torch' has no attribute 'xpu'",
        "run.py <module> import stranger; stranger.run()",
        "stranger/__init__.py <module> torch.xpu",
    )
    found, script = experiment(text, tmp_path)
    assert script == "from torch import xpu\n"
    assert "stranger" not in str(found)
    assert (found["nearest"]["torch"], found["other-torch"]["torch"]) == ("2.2.2", "2.3.1")


def test_an_experiment_that_cannot_show_the_fault_says_so(tmp_path):
    file = diagnose(text=MISMATCHES["flash-attn by its module"][0], init=tmp_path).matrix_file
    assert "may pass everywhere" in file.read_text()
    assert "flash" not in file.read_text()


def test_every_trial_is_python_and_installs_only_listed_packages():
    experiments = [signature.experiment for signature in load_signatures()]
    for script in [item.script for item in (*experiments, *known_packages().values())]:
        ast.parse(script)
    named = {
        name
        for experiment in experiments
        for change in (experiment.fault, *experiment.cures)
        for name in change
    }
    assert named <= set(known_packages())
