"""`matrix upgrade` on real releases of torch."""

import io
import json
import subprocess
import textwrap
import zipfile
from pathlib import Path

import pytest

from tests.support.fixtures import CURRENT_TORCH
from tests.support.index import Index
from tests.support.upstream_races import HANG_TIMEOUT, OLD_TORCH_HANGS_AT_EXIT
from torch_matrix.search.upgrade import rules
from torch_matrix.search.upgrade.edits import Code

#: The first line of a step's own code.
FIRST = 6


def training(*lines, steps="range(4)", end=""):
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"import itertools, torch; {OLD_TORCH_HANGS_AT_EXIT}\n"
        "model = torch.nn.Linear(4, 4)\n"
        "optimizer = torch.optim.SGD(model.parameters(), 0.1)\n"
        f"for step in {steps}:\n"
        "    out = model(torch.randn(6, 4))\n"
        f"{body}"
        "    optimizer.zero_grad()\n"
        "    out.pow(2).mean().backward()\n"
        "    optimizer.step()\n"
        f"{textwrap.dedent(end)}"
    )


@pytest.fixture
def upgrade(project, torch_python):
    """Upgrades train.py, or the command in `flags`, from one release or entry to another."""

    def call(code, *sides, flags=(), status=0):
        project.write("train.py", code)
        entries = [s if isinstance(s, dict) else {"interpreter": torch_python(s)} for s in sides]
        named = [entry | {"name": name} for entry, name in zip(entries, "ab", strict=False)]
        keys = {"cases": ["train.py"], "env": {"OMP_NUM_THREADS": "1"}, "timeout": HANG_TIMEOUT}
        project.matrix(*named, **keys)
        done = project.call("upgrade", "--gpu", "none", "--json", *flags, status=status)
        assert (project.folder / "train.py").read_text() == code
        return done.stderr if status else json.loads(done.stdout)

    return call


def breaks_of(answer):
    return [(one["line"], one["kind"], one["fix"]) for one in answer["breaks"]]


@pytest.mark.real
def test_an_error_and_a_silent_change_are_patched(project, upgrade, torch_env, torch_python):
    code = training(
        "out = out * (torch.arange(4) / 2) / 3",
        "out.topk(3, 1)[1].t().eq(torch.zeros(1, 6).long().expand(3, 6)).view(-1)",
        "try: torch.ones(2).long().div_(2)",
        "except RuntimeError: pass",
        end="if step > 9:\n    print('never')\n",
    )
    answer = upgrade(code, "1.5.1", torch_env)
    assert breaks_of(answer) == [
        (FIRST, "changed_result", "patched"),
        (FIRST + 1, "error", "patched"),
    ]
    assert (answer["target"], answer["confirmed"]) == ("1.7.1", True)
    assert answer["not_reached"][0]["lines"] == [[14, 14]]
    assert (project.folder / answer["page"]).read_text().count('<path class="curve') == 4
    subprocess.run(["git", "apply", answer["patch"]], cwd=project.folder, check=True)
    assert "(torch.arange(4) // 2) / 3" in (project.folder / "train.py").read_text()


@pytest.mark.real
def test_removed_names_are_passed_and_an_unsafe_edit_is_only_suggested(project, upgrade):
    code = training(
        "out = torch.rfft(out, 1)",
        "out = out * torch.eig(torch.eye(1))[0].sum()",
        "layer = torch.nn.Conv1d(1, 1, (1, 1))",
        "out = layer(out[:, None])",
        end="torch.save(model, 'm.pt'); torch.load('m.pt')\n"
        "torch.nn.functional.softmax(torch.range(0, 1))\n"
        "import numpy; numpy.Inf\n",
    )
    answer = upgrade(code, "1.7.1", CURRENT_TORCH)
    assert breaks_of(answer) == [
        (FIRST, "error", "patched"),
        (FIRST + 1, "error", "none"),
        (FIRST + 2, "error", "patched"),
        (FIRST + 7, "error", "suggested"),
        (FIRST + 9, "error", "patched"),
    ]
    assert [one["since"] for one in answer["breaks"]] == ["1.8", "1.13", "", "2.6", "numpy 2.0"]
    assert answer["is_complete"] and not answer["confirmed"]
    assert "weights_only" not in (project.folder / answer["patch"]).read_text()
    assert [one["line"] for one in answer["warnings"]] == [FIRST + 8] * 2


@pytest.mark.real
def test_a_batch_that_is_taken_with_next_shifts_no_other(upgrade):
    code = training(
        "batches = iter(torch.utils.data.DataLoader(torch.rand(2, 4)))",
        "out = out * batches.next() + next(batches)",
        "out = torch.nn.functional.interpolate(out[None], scale_factor=1.6, mode='linear')",
        "count = torch.tensor(5); count /= 2",
    )
    answer = upgrade(code, "1.5.1", CURRENT_TORCH)
    assert breaks_of(answer) == [
        (FIRST + 1, "error", "patched"),
        (FIRST + 2, "changed_result", "patched"),
        (FIRST + 3, "error", "patched"),
    ]
    assert answer["confirmed"]


@pytest.mark.real
def test_an_endless_training_with_no_break_takes_two_runs(upgrade):
    code = training(
        "out = torch.nn.functional.dropout(out)",
        "import numpy; out = out * numpy.random.default_rng().random()",
        "import multiprocessing; in_fork = lambda f: multiprocessing.Pool(1).apply(f).entropy",
        "assert step or in_fork(numpy.random.SeedSequence) != in_fork(numpy.random.SeedSequence)",
        steps="itertools.count()",
    )
    flags = ["--to", "1.7.1", "--steps", "7"]
    answer = upgrade(code, {"torch": "1.6.0", "backend": "local"}, flags=flags)
    assert (answer["breaks"], answer["patch"], answer["runs"]) == ([], None, 2)
    assert answer["confirmed"] and answer["comparison"]["steps"] == 7
    assert answer["new"]["python"] == answer["old"]["python"] and not answer["moved"]


@pytest.mark.real
def test_nothing_is_claimed_beyond_a_break_with_no_way_past(upgrade):
    code = training(
        "out = out * torch.full((4,), 2).mean()",
        "assert step < 2 or torch.__version__ < '1.7'",
    )
    answer = upgrade(code, "1.5.1", "1.7.1")
    assert breaks_of(answer) == [(FIRST, "changed_result", "patched"), (FIRST + 1, "error", "none")]
    assert not answer["confirmed"] and not answer["is_complete"]
    assert "the rest was not reached" in answer["verdict"]


@pytest.mark.real
def test_losses_that_differ_for_no_known_reason_confirm_no_edit(upgrade):
    code = training("out = out * (torch.arange(4) / 2) * float(torch.__version__[:3])")
    answer = upgrade(code, "1.5.1", "1.7.1")
    assert breaks_of(answer) == [(FIRST, "changed_result", "suggested")]
    assert (answer["patch"], answer["confirmed"]) == (None, False)
    assert not any("upgrade again" in note for note in answer["notes"])


@pytest.mark.real
def test_losses_that_depend_on_the_order_of_a_set_are_explained(upgrade):
    code = training("out = out + len(set('ab'))", "out = out * list(set('abcdefghij')).index('a')")
    answer = upgrade(code, "1.7.1", CURRENT_TORCH)
    assert (answer["breaks"], answer["confirmed"]) == ([], False)
    assert any(note.endswith(f"made at train.py:{FIRST + 1}.") for note in answer["notes"])


@pytest.mark.real
def test_an_edit_for_integers_is_taken_back_where_the_line_also_gets_floats(upgrade):
    code = training("half = torch.tensor(3 if step < 2 else 3.0) / 2", "step < 2 and out[half]")
    answer = upgrade(code, "1.5.1", "1.7.1")
    assert breaks_of(answer) == [(FIRST, "changed_result", "none")] and answer["is_complete"]


@pytest.mark.real
def test_a_gradient_or_a_tie_that_differs_counts_once_it_is_seen_to_matter(upgrade):
    code = training(
        "out = out + (out - out.detach() + 1).max()",
        "out = out + torch.ones(40).sort()[1][1]",
        "torch.zeros(40).sort()",
        steps="range(7)",
    )
    answer = upgrade(code, "1.6.0", "1.7.1")
    assert breaks_of(answer) == [(line, "changed_result", "none") for line in (FIRST, FIRST + 1)]
    assert "other indices for equal values" in answer["breaks"][1]["message"]
    assert "its gradient" in answer["breaks"][0]["message"] and not answer["confirmed"]


@pytest.mark.real
def test_a_suite_is_judged_by_the_tests_that_passed(project, upgrade):
    suite = """\
        import unittest, torch, train
        class Tests(unittest.TestCase):
            def test_half(self):
                self.assertEqual(train.half(torch.tensor(5)).item(), 2)
            def test_never_passed(self):
                self.fail()
    """
    project.write("test_it.py", textwrap.dedent(suite))
    flags = ["--", "python", "-m", "unittest", "test_it"]
    answer = upgrade("def half(x):\n    return x / 2\n", "1.5.1", "1.6.0", flags=flags)
    assert breaks_of(answer) == [(2, "error", "patched")] and answer["confirmed"]


#: 1.6.0 raises for `x / 2`, and 1.7.1 gives floats. 1.1 has no error, and not the old result.
HALVING = {"1.0": "x / 2", "1.1": "x.true_divide(2)", "1.2": "(x.float() / 2).long()"}


@pytest.mark.real
@pytest.mark.parametrize(("new", "kind"), [("1.6.0", "error"), ("1.7.1", "changed_result")])
def test_a_break_in_a_dependency_gets_its_first_release_without_it(
    project, upgrade, torch_python, new, kind
):
    index = Index()
    for version, half in (HALVING | {"1.3": "x // 2"}).items():
        index.add("halving", version, f"def half(x):\n    return {half}\n")
    project.variables["UV_DEFAULT_INDEX"] = index.url
    entries = []
    for torch in ("1.5.1", new):  # Each side sees that torch, and has halving of its own.
        venv, python = project.folder.parent / torch, Path(torch_python(torch))
        subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
        (site,) = venv.glob("lib/*/site-packages")
        (site / "torch.pth").write_text(str(python.parents[1] / site.relative_to(venv)))
        zipfile.ZipFile(io.BytesIO(index.wheels["halving-1.0-py3-none-any.whl"])).extractall(site)
        entries.append({"interpreter": str(venv / "bin/python")})
    answer = upgrade("import torch, halving\nhalving.half(torch.tensor(5)).item()\n", *entries)
    index.close()
    assert breaks_of(answer) == [(2, kind, "release")] and answer["confirmed"]
    assert answer["breaks"][0]["change"] == "halving==1.2"
    assert "halving==1.2" in (project.folder / answer["pins"]).read_text()


SETUP = """\
    from setuptools import Extension, setup
    setup(
        name="own", version="1", packages=["fast", "renamed"],
        package_dir={"": "src", "renamed": "python"},
        ext_modules=[Extension("fast.two", ["src/fast/two.c"])],
    )
"""
TWO = "#ifdef BROKEN\n#error gone\n#endif\nint two(void) { return 2; }\n"
FAST = """\
    import ctypes, importlib.util, torch
    two = ctypes.CDLL(importlib.util.find_spec("fast.two").origin).two()
    half = (torch.tensor(5) / two).item()
"""


@pytest.mark.real
@pytest.mark.parametrize("builds", [True, False])
def test_an_installed_project_with_compiled_code(project, upgrade, torch_python, builds):
    files = {"setup.py": SETUP, "src/fast/two.c": TWO, "src/fast/__init__.py": FAST}
    for name, text in (files | {"python/__init__.py": ""}).items():
        project.write(name, textwrap.dedent(text))
    old, new = ({"interpreter": torch_python(v), "install": "."} for v in ("1.5.1", "1.7.1"))
    new["env"] = {} if builds else {"CFLAGS": "-DBROKEN"}
    answer = upgrade("import fast, renamed\n", old, new)
    found = [(one["file"], one["line"], one["fix"]) for one in answer["breaks"]]
    assert answer["confirmed"] == answer["is_complete"] == builds
    if builds:
        assert found == [("src/fast/__init__.py", 3, "patched")]
        (note,) = (note for note in answer["notes"] if "built wheel" in note)
        assert note.startswith("renamed is imported")
    else:
        assert found == [("src/fast/two.c", 2, "none")] and answer["runs"] == 2


@pytest.mark.real
def test_a_command_that_fails_on_the_old_side_is_refused(upgrade):
    error = upgrade("import torch\nopen('absent')\n", "1.5.1", "1.7.1", status=3)
    assert "does not run in torch 1.5.1" in error and "absent" in error


@pytest.mark.parametrize(
    ("flags", "words"),
    [([], "no single stack"), (["--for-gpu", "toaster"], "toaster"), (["--to", "2.6"], "no torch")],
)
def test_bad_input_is_named(upgrade, plain, flags, words):
    assert words in upgrade("", plain, flags=flags, status=2)


CALLS = [
    "torch.rfft(x, 2, normalized=True)",
    "torch.rfft(x, 1, onesided=False)",
    "torch.irfft(torch.rfft(x, 2), 2, signal_sizes=x.shape[1:])",
    "torch.irfft(torch.rfft(x, 1, onesided=False), 1, onesided=False)",
    "torch.irfft(spectrum, 2, onesided=False)",
    "torch.ifft(torch.fft(x[..., :2], 2) * 2, 1, True)",
    "torch.symeig(x[0], eigenvectors=True)[0]",
    "torch.solve(x[0], square)[0]",
]


@pytest.mark.real
def test_the_edits_of_removed_functions_give_the_old_numbers(torch_python):
    lines = ["import torch", "x = torch.arange(32.0).view(2, 4, 4).cos()"]
    lines += ["square, spectrum = x[1] + torch.eye(4), torch.rfft(x, 2, onesided=False)"]
    lines += [f"print({call}.flatten().tolist())" for call in CALLS]
    code = Code("\n".join(lines).encode())
    edits = [e for rule in rules.known_rules() if rule.is_removal for e in code.edits(rule, None)]
    old, new = (
        subprocess.run([torch_python(v), "-"], input=data, capture_output=True, check=True).stdout
        for v, data in (("1.5.1", code.edited([])), (CURRENT_TORCH, code.edited(edits)))
    )
    assert len(new.splitlines()) == len(CALLS)
    for ours, theirs in zip(new.splitlines(), old.splitlines(), strict=True):
        assert json.loads(ours) == pytest.approx(json.loads(theirs), abs=1e-4)


@pytest.mark.real
def test_irfft_of_any_spectrum_keeps_its_values_and_its_gradient(torch_python):
    lines = ["import torch", "x = torch.arange(48.0).view(4, 6, 2).cos().requires_grad_()"]
    lines += ["y = torch.irfft(x, 1, onesided=False)", "y.pow(3).sum().backward()"]
    code = Code(
        "\n".join([*lines, "print(y.flatten().tolist() + x.grad.flatten().tolist())"]).encode()
    )
    edits = code.edits(rules.rules_for_name("torch.irfft")[-1], 3)
    old, new = (
        subprocess.run([torch_python(v), "-"], input=data, capture_output=True, check=True).stdout
        for v, data in (("1.7.1", code.edited([])), (CURRENT_TORCH, code.edited(edits)))
    )
    assert json.loads(new) == pytest.approx(json.loads(old), abs=1e-5)
