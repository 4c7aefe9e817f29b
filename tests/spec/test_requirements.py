import pytest

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.requirements import Requirements, read_requirements


def read(folder, text, encoding="utf-8"):
    (folder / "my base.txt").write_text("six\n")
    (folder / "r.txt").write_text(text, encoding)
    found = Requirements()
    read_requirements(folder / "r.txt", found)
    return found


@pytest.mark.parametrize(
    "text",
    [
        "six # why # not\r\n",
        "six\t--hash=sha256:a \\\n  --hash sha256:b",
        "six\u00a0",
        "-r my base.txt",
        "--requirement='my base.txt'",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_spellings_of_one_requirement(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == Requirements(["six"])


@pytest.mark.parametrize(
    ("line", "note"),
    [
        (".[test]", "the project is not installed"),
        ("pkg_resources==0.0.0", "pkg_resources==0.0.0 is left out"),
        ("-e .", "the project is not installed"),
        ("-e ../other", "../other is left out"),
        ("-ihttps://me:secret@h.test", "the index is left out"),
        ("--find-links=https://me:secret@h.test", "--find-links is left out"),
        ("--only-uv-knows 'this", "--only-uv-knows is left out"),
    ],
)
def test_what_is_left_out_gets_a_note(tmp_path, line, note):
    found = read(tmp_path, f"six\n{line}")
    assert (found.packages, found.links) == (["six"], [])
    [written] = found.notes
    assert written.startswith(f"r.txt:2: {note}") and "secret" not in written


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("numpy=1.2", r"r\.txt:3: 'numpy=1.2' is not a package requirement"),
        ("x @ https://me:secret@h.test/x.whl", r"r\.txt:3: the URL of x holds credentials"),
        ("six --hsah=1", r"r\.txt:3: 'six --hsah=1' is not"),
        ("git+https://me:secret@h.test/x.git", r"r\.txt:3: the URL of a requirement holds cred"),
        ("numpy=1.21=py38_0", r"r\.txt:3: .* is a conda package"),
        ("./wheels/x.whl", r"r\.txt:3: './wheels/x.whl' is a path"),
        ("-r https://h.test/r.txt", r"r\.txt:3: a file is not read from a URL"),
        ("-r r.txt", "includes itself"),
        ("-r gone.txt", r"cannot read .*gone\.txt"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"# first\n\n{line}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-e git+https://h.test/x.git@v1#egg=x", {"packages": ["x @ git+https://h.test/x.git@v1"]}),
        (
            "git+ssh://git@h.test/x#egg=x&subdirectory=py",
            {"packages": ["x @ git+ssh://git@h.test/x#subdirectory=py"]},
        ),
        ("git+https://h.test/x.git", {"urls": ["git+https://h.test/x.git"]}),
        (
            "https://h.test/x-1-py3-none-any.whl; os_name == 'nt'",
            {"packages": ['x @ https://h.test/x-1-py3-none-any.whl ; os_name == "nt"']},
        ),
        ("-c my base.txt", {"constraints": ["six"]}),
        ("-f https://h.test/page.html", {"links": ["https://h.test/page.html"]}),
        ("--extra-index-url https://h.test/simple/", {"indexes": ["https://h.test/simple"]}),
        ("-i https://h.test/whl/cu118", {"torch_indexes": ["https://h.test/whl/cu118"]}),
    ],
)
def test_urls_constraints_and_indexes(tmp_path, line, expected):
    assert read(tmp_path, line) == Requirements(**expected)


def test_a_page_on_a_requirements_line_is_ignored_as_pip_ignores_it(tmp_path):
    found = read(tmp_path, "six -f https://h.test/page.html")
    assert (found.packages, found.links) == (["six"], [])
    assert "needs its own line" in found.notes[0]


def test_a_freeze_of_a_conda_environment(tmp_path):
    freeze = """
        certifi @ file:///croot/certifi_1671487769961/work/certifi
        six @ file:///tmp/build/six-1.16.0-py2.py3-none-any.whl
        mkl-fft==1.3.1
        conda @ file:///croot/conda_1674000000000/work
        einops==0.6.0
    """
    found = read(tmp_path, freeze)
    assert found.packages == ["certifi", "six==1.16.0", "einops==0.6.0"]
    assert "only conda has mkl-fft, conda" in found.notes[1]


def test_mkl_is_left_out_only_of_a_conda_freeze(tmp_path):
    assert read(tmp_path, "mkl-fft==1.3.1").packages == ["mkl-fft==1.3.1"]
    assert not read(tmp_path, "mkl-fft==1.3.1\nmkl_random==1.2.2\nmkl-service==2.4.0").packages
