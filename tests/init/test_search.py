"""Searches from end to end, with real uv and a stand-in torch."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import torch_matrix
from tests.init.sources import source_of
from torch_matrix import InputError


def test_it_starts_from_the_imports_the_readme_and_the_day_and_its_files_work(
    project, index, commit
):
    code = "import torch, tqdm, PIL, thop\ntry:\n    import wandb\nexcept ImportError:\n    pass"
    project.write("train.py", code)
    commit("2024-06-01")
    project.write("README.md", "Tested with PyTorch 2.1 and Python 3.11.")
    commit("2025-06-01")
    flags = shlex.split("--backend local --gpu none --json -- SEED=1 python train.py")
    called = project.call("init", *flags, status=0)
    found = json.loads(called.stdout)

    assert (found["outcome"], found["torch"], found["python"]) == ("works", "2.1.2", "3.11")
    assert "README.md:1 says 2.1" in called.stderr and "Budget: 25 tries" in called.stderr
    assert {"tqdm==4.0", "pillow==9.0", "thop==1.0", "six==1.0"} < set(found["pins"])
    assert (found["tries"], found["repairs"]) == (2, ["Added six, since thop imports six."])
    assert not any("wandb" in path for path in index.paths)
    assert index.downloads["torch-2.1.2-py3-none-any.whl"] == 1
    status = subprocess.check_output(["git", "status", "--short"], text=True)
    assert status.split() == ["??", "matrix-pins.txt", "??", "matrix.yaml"]

    results = torch_matrix.run(gpu="none")
    assert [cell.status for cell in results.cells] == ["pass"]
    assert 'env: {"SEED": "1"}' in Path("matrix.yaml").read_text()
    project.call("render", "--out", "docker", status=0, MATRIX_CONDA_MIRROR=index.url)
    assert "tqdm==4.0" in next(Path("docker").glob("*/Dockerfile")).read_text()
    pip = [sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate", "-q"]
    taken = subprocess.check_output(
        [*pip, "--python", sys.executable, "matrix-pins.txt"], text=True
    )
    assert taken.split() == found["pins"]


def test_removed_names_are_repaired_by_the_table_and_by_trying(project, search):
    project.write(
        "train.py", "from scipy.misc import imread\nimport timm\ntimm.OLD\nopen('d/x.csv')"
    )
    found = search()
    assert {"scipy==1.2", "timm==0.2"} < set(found.pins) and found.tries == 4
    assert [why.partition(",")[0] for why in found.repairs] == [
        "Took scipy 1.2 in place of 1.3",
        "Took timm 0.2 in place of 0.4",
    ]
    assert (found.outcome, found.missing_path, found.exit_status) == ("needs_data", "d/x.csv", 0)
    assert "works so far" in str(found) and "At train.py:4" in str(found)


def test_requirements_that_cannot_be_installed_are_repaired_and_explained(project, search):
    lines = "native==1.0 tqdm==4.0 strict wrapper early apex==1.0 absent==1.0 six==0.9 argparse"
    project.write("requirements.txt", lines.replace(" ", "\n"))
    project.write("train.py", "import native, strict")
    found = search()
    assert (found.outcome, found.tries) == ("works", 1)
    names = {pin for pin in found.pins if not pin.startswith(("torch", "numpy", "setuptools"))}
    assert names == {"native==1.1", "tqdm==5.0", "strict==1.0", "six==1.0"}
    for words in (
        "native==1.0 (requirements.txt:1) has no wheel",
        "Loosened tqdm==4.0 (requirements.txt:2)",
        "wrapper (requirements.txt:4): it requires late==1.0, which does not build",
        "early (requirements.txt:5): it does not build (RuntimeError: needs libbar)",
        "apex (requirements.txt:6): NVIDIA's",
        "absent (requirements.txt:7): no index has it",
        "six==0.9 (requirements.txt:8) is not on the index",
    ):
        assert words in str(found)


def test_no_name_is_guessed_and_the_user_can_give_it(project, search, index):
    project.write("train.py", "import obscure\nimport apex")
    found = search()
    assert (found.outcome, found.exit_status) == ("not_found", 1)
    assert [(one.module, one.location) for one in found.missing_modules] == [
        ("obscure", "train.py:1"),
        ("apex", "train.py:2"),
    ]
    assert not any("obscure" in path or "apex" in path for path in index.paths)
    assert "No environment was found" in Path("matrix.yaml").read_text()

    project.write("train.py", "import obscure")
    assert search(with_="obscure").outcome == "works"
    project.write("matrix.yaml", "# Mine now.")
    with pytest.raises(InputError, match="exists already"):
        search()
    assert Path("matrix.yaml").read_text() == "# Mine now."


def test_the_best_is_given_when_the_budget_ends(project, search):
    project.write("train.py", "import thop")
    found = search(budget=0.001)
    assert (found.outcome, found.tries, found.error[-5:]) == ("not_found", 1, "'six'")
    assert "the budget is spent" in found.verdict and "thop==1.0" in found.pins


def test_a_shell_script_that_hides_a_failure_is_no_pass_and_secrets_stay_out(project, search):
    project.write("tools/train.py", "import lib")
    project.write("lib/__init__.py", "")
    project.write("go.sh", "python tools/train.py\ntrue")
    found = search("HF_TOKEN=hf_madeupmadeup123 bash go.sh --api-key=madeupmadeup456")
    assert (found.outcome, found.tries) == ("works", 2)
    written = Path("matrix.yaml").read_text()
    assert "project: ." in written and "HF_TOKEN" in written
    assert "madeup" not in written + found.to_json()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"command": "python absent.py"}, "does not exist"),
        ({"steps": 0}, "--steps"),
        ({"budget": "soon"}, "--budget"),
        ({"backend": "local,docker"}, "one value"),
        ({"backend": "vm"}, "--backend"),
        ({"command": None}, "without a command"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(project, search, keys, words):
    project.write("train.py", "")
    with pytest.raises(InputError, match=words):
        search(**keys)
    assert [path.name for path in project.folder.iterdir()] == ["train.py"]


@pytest.mark.real
def test_an_endless_training_that_says_cuda_is_found_to_work(project, torch_python):
    torch_python("1.7.1")
    project.write("README.md", "Needs PyTorch 1.7.1.")
    project.write(
        "train.py",
        "import torch\nnet = torch.nn.Linear(2, 1).cuda()\n"
        "optimizer = torch.optim.SGD(net.parameters(), lr=0.1)\n"
        "while True:\n    net(torch.ones(2).cuda()).sum().backward()\n    optimizer.step()",
    )
    said = project.call(
        *shlex.split("init --backend local --gpu none -- train.py"), status=0
    ).stdout
    assert "It works with torch 1.7.1 on Python 3.8: stopped after 3 steps" in said
    written = (project.folder / "matrix.yaml").read_text()
    assert "steps: 3" in written and "cuda_on_cpu: true" in written


def test_a_package_that_builds_only_beside_torch_and_a_url_that_is_gone(project, search, index):
    project.write("requirements.txt", f"plugin\nsix @ git+{project.folder.as_uri()}/gone\nbinding")
    project.write("train.py", "import plugin, six, binding")
    found = search()
    assert found.outcome == "works" and {"plugin==1.0", "six==1.0", "old==0.9"} < set(found.pins)
    assert "Took six from the index, since git+file" in str(found)
    assert "Took old 0.9, since 1.0 has no wheel" in str(found)
    assert "For plugin, install torch first" in Path("matrix-pins.txt").read_text()


def test_a_project_is_installed_if_its_command_needs_that(project, search):
    for name, text in source_of("app").items():
        project.write(name, text)
    project.write("train.py", "import app, tqdm")
    found = search()
    assert (found.outcome, found.tries) == ("works", 2)
    assert 'install: "."' in Path("matrix.yaml").read_text()
