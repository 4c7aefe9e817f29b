import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.planning import expanded, planned
from torch_matrix.errors import InputError

PLAIN = "matrix:\n  torch: [1.10]\n  cuda: [10.2]\n  python: [3.8]\n"


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        b"\xef\xbb\xbf" + PLAIN.encode(),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-16"),
        f"```yaml\n{PLAIN}```\n",
        PLAIN.replace("  ", "\u00a0\u00a0"),
        "matrix: {torch: 1.10, cuda: CU102, python: 3.8, backend: Docker}",
        "matrix: {torch: 'v1.10.2+cu102', cudnn: bundled}\ninclude:\nexclude:\n",
        "include:\n- &a {torch: 1.10, cuda: cu102}\n- {<<: *a, python: 3.8}",
    ],
)
def test_spellings_of_one_environment(tmp_path, text):
    names = [env.name for env in expanded(tmp_path, text).environments]
    assert names == ["torch1.10.2-cu102-py3.8-docker"]


def test_python_3_10_is_not_3_1(tmp_path):
    [env] = expanded(tmp_path, "matrix: {torch: 2.10, python: 3.10}").environments
    assert (env.torch, env.python) == ("2.10.0", "3.10")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("matrix:\n  torch: 2.1\n  pyton: 3.8", 3, "Did you mean 'python'"),
        ("matirx:\n  torch: 2.1", 1, "Did you mean 'matrix'"),
        ("matrix:\n  torch: 2.1\n  torch: 2.2", 3, "'torch' is repeated (first at line 2)"),
        ("matrix:\n  torch:\n  - 2.1\n  - newest", 4, "'newest' is not a torch version"),
        ("matrix:\n  torch: 2.1\n  backend: podman", 3, "'docker', 'local' or 'apptainer'"),
        ("matrix:\n  torch: 2.1\n  python: 2.7", 3, "from 3.6 on"),
        ("matrix:\n\ttorch: 2.1", 2, "spaces, not tabs"),
        ("matrix:\n  torch: [2.1\ncases: a", 3, "not valid YAML"),
        ("matrix:\n  cuda: 10.2", 1, "needs `torch`"),
        ("matrix: [2.1]", 1, "should be a mapping"),
        ("- 2.1", 1, "should be a mapping"),
        ("", 1, "no environments"),
        ("matrix: {torch: 2.1}\ngpus: [V100, Voodoo2]", 2, "no GPU is known as 'Voodoo2'"),
        ("matrix: {torch: 2.1}\ncases: [gone.py]", 2, "no case is at 'gone.py'"),
        ("matrix: {torch: 2.1}\nshm_size: lots", 2, "like 64m"),
        ("matrix: {torch: 2.1}\npackages: [torch==2.2]", 2, "torch is an axis"),
        ("matrix: {torch: 2.1}\nrequirements: gone.txt", 2, "does not exist"),
        ("matrix: {torch: !!python/object/apply:os.getpid []}", 1, "not supported"),
        ("include:\n- {name: a, torch: 2.1}\n- {name: a, torch: 2.2}", 3, "two environments"),
        ("include:\n- {interpreter: python, backend: docker}", 2, "backend: local"),
        ("include:\n- {name: ../up, torch: 2.1}", 2, "is not a name"),
        ('include:\n- {image: "a\\nRUN id"}', 2, "not an image's name"),
        ('include:\n- {torch: "2.1; id"}', 2, "not a torch version"),
        ('include:\n- {torch: 2.1, packages: ["six\\nRUN id"]}', 2, "not a package"),
        ('include:\n- {torch: 2.1, packages: ["--index-url=x"]}', 2, "not a package"),
        ('include:\n- {torch: 2.1, packages: ["a @ https://u:p@x.test/a.whl"]}', 2, "credentials"),
        (b"matrix:\n  torch: 2.1 # \xe9", 2, "not UTF-8"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, text, line, words):
    with pytest.raises(InputError) as raised:
        planned(tmp_path, text)
    assert f"matrix.yaml:{line}: " in str(raised.value)
    assert words in str(raised.value)


def alias_bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    return "\n".join(["a0: &a0 [x, x]", *levels])


def many(prefix, count):
    return ", ".join(f"{prefix}{n}" for n in range(count))


@pytest.mark.parametrize(
    "text",
    [
        alias_bomb(),
        "a: &a [*a]",
        "a: &a {<<: *a}",
        "[" * 200_000,
        "#" * (2 << 20),
        f"matrix: {{torch: [{many('2.1.', 900)}], cudnn: [{many('8.', 900)}]}}",
    ],
    ids=["aliases", "loop", "merge loop", "deep", "long", "wide"],
)
def test_oversized_files_are_refused_at_once(tmp_path, text):
    began = time.process_time()
    with pytest.raises(InputError):
        expanded(tmp_path, text)
    assert time.process_time() - began < 2


def test_too_many_cells_are_refused(tmp_path):
    (tmp_path / "cases/big").mkdir(parents=True)
    (tmp_path / "cases/big/repro.py").write_text("")
    (tmp_path / "cases/big/case.yaml").write_text(
        f"params: {{a: [{many('', 300)}], b: [{many('', 300)}]}}"
    )
    with pytest.raises(InputError, match="180,000 cells; the limit is 100,000"):
        planned(tmp_path, "matrix: {torch: [2.1, 2.2]}")


PIECES = """matrix: include: exclude: gpus: env: torch: cuda: name: image: python: cudnn: limits:
packages: mounts: source: channel: interpreter: 1.10 2.1.2 cu118 cpu 3.8 conda ~ [ ] { } , - &a *a
<<: ? ! | " é 0 999.0 2.1+cu00""".split()  # noqa: SIM905


@given(st.lists(st.sampled_from([*PIECES, "\n", "\n  ", "\0"]), max_size=14), st.booleans())
def test_any_text_is_a_matrix_or_an_input_error(tmp_path_factory, pieces, framed):
    text = " ".join(pieces)
    text = f"matrix:\n  torch: 2.1\n  {text}" if framed else text
    with suppress(InputError):
        found = expanded(tmp_path_factory.getbasetemp(), text)
        assert all("/" not in env.name for env in found.environments)


def test_a_requirements_file_gives_way_to_the_matrix(tmp_path):
    (tmp_path / "base.txt").write_text("six==1.16.0 \\\n  --hash=sha256:abc\n")
    (tmp_path / "requirements.txt").write_text(
        "-r base.txt\ntorch==1.4.0  # old\ntorchvision==0.5.0\n-e .\n-f https://x.test/links.html\n"
    )
    found = expanded(tmp_path, "matrix: {torch: 2.1}\nrequirements: requirements.txt")
    [env] = found.environments
    assert env.packages.requirements == ("six==1.16.0", "torchvision")
    assert env.packages.links == ("https://x.test/links.html",)
    assert any("torch==1.4.0 is overridden" in note for note in found.notes)
