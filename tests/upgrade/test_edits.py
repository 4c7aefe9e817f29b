"""Rules, the edits that they make, and the patch that holds them."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torch_matrix.project.project import Project
from torch_matrix.search.upgrade import rules
from torch_matrix.search.upgrade.edits import Code
from torch_matrix.search.upgrade.sources import Edited, Sources

VIEW = rules.rules_for_error("view size is not compatible")
CONV = "Expected 2D (unbatched) or 3D (batched) input to conv1d"
DIVISION = rules.rules_for_change("div")


def edited(source, known, line=2):
    """Return what each edit that fits makes of a source, from `line` on."""
    code = Code(f"{source}\n".encode())
    edits = [edit for rule in known for edit in code.edits(rule, line)]
    return [code.edited([edit]).decode().split("\n", line - 1)[-1].strip() for edit in edits]


@pytest.mark.parametrize(
    ("error", "before", "after"),
    [
        (
            "view size is not compatible",
            "y = x.t().view( -1 )  # flat",
            "y = x.t().reshape( -1 )  # flat",
        ),
        (
            "only supports boolean masks",
            "x.masked_fill(a > b, 0)",
            "x.masked_fill((a > b).bool(), 0)",
        ),
        (
            "Weights only load failed",
            "th.load(p, 'cpu',)",
            "th.load(p, 'cpu', weights_only=False,)",
        ),
        ("Weights only load failed", "th.load(p, weights_only=True)", None),
        ("Weights only load failed", "json.load(p)", None),
        ("Iter' object has no attribute 'next'", "x, y = it.next()", "x, y = next(it)"),
        ("Found dtype Double but expected", "loss(out, y)", "loss(out, y.to(out.dtype))"),
        ("Found dtype Double but expected", "loss(model(x), y)", None),
        (
            "DataFrame.drop() takes from 1 to 2 positional arguments",
            "t.drop(c, 1)",
            "t.drop(c, axis=1)",
        ),
        (
            "unexpected keyword argument 'verbose'",
            "th.optim.lr_scheduler.StepLR(o, 3, verbose=True)",
            "th.optim.lr_scheduler.StepLR(o, 3)",
        ),
        (
            "requires the return_complex parameter",
            "s = th.stft(x, 16).pow(2)",
            "s = th.view_as_real(th.stft(x, 16, return_complex=True)).pow(2)",
        ),
        (CONV, "th.nn.Conv1d(2, 2, (1, 3))", "th.nn.Conv2d(2, 2, (1, 3))"),
        (
            CONV,
            "from torch.nn import Conv1d as C; C(2, 2, k)",
            "from torch.nn import Conv1d as C; th.nn.Conv2d(2, 2, k)",
        ),
        (
            "Weights only load failed",
            "read = th.load; read(p)",
            "read = th.load; read(p, weights_only=False)",
        ),
        ("Weights only load failed", "read = th.load; read = json.load; read(p)", None),
        ("Weights only load failed", "read = th.load; lambda read: read(p)", None),
        (
            "unrecognized arguments: --local-rank",
            "p.add_argument('--local_rank', type=int); p.add_argument('--lr')",
            "p.add_argument('--local_rank', \"--local-rank\", type=int); p.add_argument('--lr')",
        ),
    ],
)
def test_an_error_gets_its_edit(error, before, after):
    found = edited(f"import json, torch as th\n{before}", rules.rules_for_error(error))
    assert found == ([after] if after else [])


def test_a_removed_name_is_spelled_as_the_file_spells_its_module():
    def moved(name, source):
        return edited(source, rules.rules_for_name(name))

    assert moved("numpy.float", "import numpy as np\nx.astype(np.float)") == ["x.astype(float)"]
    assert moved("numpy.NaN", "import numpy as np\n-np.NaN") == ["-np.nan"]
    assert moved("collections.Mapping", "import collections\ncollections.Mapping") == [
        "collections.abc.Mapping"
    ]
    assert moved("torch.rfft", "import torch\ntorch.rfft(x, n)") == []
    assert rules.rules_for_name("numpy.zeros") == []


def test_each_division_on_a_line_is_an_edit_of_its_own():
    div = 'torch.div({}, rounding_mode="trunc")'.format
    assert edited("import torch\ny = (i / w) + a / 2", DIVISION[:1]) == [
        f"y = ({div('i, w')}) + a / 2",
        f"y = (i / w) + {div('a, 2')}",
        f"y = ({div('i, w')}) + {div('a, 2')}",
    ]
    assert edited("import torch\nx[0] /= 2", DIVISION) == ['x[0].div_(2, rounding_mode="trunc")']


def test_an_import_that_an_edit_needs_is_added_and_lines_are_traced_back(tmp_path):
    path = tmp_path / "a.py"
    path.write_text('"""Doc."""\nfrom torch import nn\n\ny = a / b\nprint(y)\n')
    sources = Sources(Project(tmp_path), tmp_path)
    made = sources.edited([(path, sources.code(path).edits(DIVISION[0], 4)[0])])
    assert made.files[path].splitlines()[1:3] == [b"from torch import nn", b"import torch"]
    assert [made.original_line(path, line) for line in (2, 5, 6)] == [2, 4, 5]
    assert made.original_name(f"{path}:6 item") == f"{path}:5 item"
    assert made.present_names(f"{path}:5 item") == [f"{path}:6 item"]


@pytest.mark.parametrize(
    ("source", "after"),
    [
        (
            "from torch._six import container_abcs, string_classes as s  # old\ns, container_abcs",
            "from collections import abc as container_abcs  # old\ns = (str, bytes)",
        ),
        (
            "from collections import deque, Mapping\nMapping",
            "from collections import deque\nfrom collections.abc import Mapping",
        ),
        (
            "import torchvision.transforms.functional_tensor as T\nT",
            "from torchvision.transforms import functional as T",
        ),
        ("# Licence.\nfrom torch._six import unknown\n1", "# Licence."),
        ("from torch._six import unknown\nunknown()", None),
    ],
)
def test_an_import_of_what_is_gone_is_moved_or_dropped(source, after):
    code, line = Code(f"{source}\n".encode()), source.count("\n")
    gone = [name for name in code.imports_at(line) if name != "collections.deque"]
    moved = {name: next(iter(rules.rules_for_name(name)), None) for name in gone}
    edits = code.import_edit(line, moved, lambda name: True)
    found = [code.edited([edit]).decode().rsplit("\n", 2)[0] for edit in edits]
    assert found == ([after] if after else [])


def applied(folder, patch):
    subprocess.run(["git", "apply", "-"], input=patch, cwd=folder, check=True)


@pytest.mark.parametrize(
    "data",
    [
        b"import torch\r\n\r\ny = x.view(-1)\r\n",
        b"\xef\xbb\xbfimport torch\n\x0c\ny = x.view(-1)",
        b"# -*- coding: latin-1 -*-\n# caf\xe9\ny = x.view(-1)  # \xe9\r\nz = 1\n",
        "# coding: gbk\nif x:  # 视图\n\ty = x.view(-1)\n".encode("gbk"),
    ],
)
def test_the_patch_applies_whatever_the_line_ends_and_the_encoding(tmp_path, data):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    root = tmp_path / "within"
    path = root / "my code/é.py"
    path.parent.mkdir(parents=True)
    path.write_bytes(data)
    sources = Sources(Project(root), root)
    patch = sources.edited([(path, sources.code(path).edits(VIEW[0], 3)[0])]).patch()
    assert path.read_bytes() == data
    applied(root, patch)
    assert path.read_bytes() == data.replace(b"view", b"reshape")


_TEXTS = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\n", b"-- x\n", b"\xff", b"\r"]), min_size=1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(_TEXTS, _TEXTS)
def test_any_change_makes_a_patch_that_applies(tmp_path_factory, old, new):
    root = tmp_path_factory.mktemp("patch")
    (path := root / "a.py").write_bytes(b"".join(old))
    if patch := Edited(Sources(Project(root), root), {path: b"".join(new)}).patch():
        applied(root, patch)
    assert path.read_bytes() == b"".join(new)


def test_a_file_that_cannot_be_read_or_lies_outside_is_not_edited(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "old.py").write_text("print 'two'\n")
    (tmp_path / "other.py").write_text("x = 1\n")
    (root / "link.py").symlink_to(tmp_path / "other.py")
    sources = Sources(Project(root), root)
    assert sources.code(root / "old.py") is None
    assert sources.own("link.py") is None and list(sources.files) == [root / "old.py"]


def test_circular_padding_is_halved_where_the_layer_is_made():
    source = "import torch\ntorch.nn.Conv1d(1, 1, 3, padding=k - 1, padding_mode='circular')"
    assert edited(source, rules.rules_for_change("Conv1d")) == [
        f"torch.nn.Conv1d(1, 1, 3, padding={padding}, padding_mode='circular')"
        for padding in ("(k - 1) // 2", "tuple(size // 2 for size in (k - 1))")
    ]
