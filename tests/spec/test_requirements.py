import pytest

from runner.errors import InputError
from runner.spec.requirements import Requirements, read_requirements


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
        ("-e git+https://h.test/x#egg=x", "-e is left out"),
        ("-c constraints.txt", "-c is left out"),
        ("-ihttps://me:secret@h.test", "-i is left out"),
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
        ("-r r.txt", "includes itself"),
        ("-r gone.txt", r"cannot read .*gone\.txt"),
    ],
)
def test_a_mistake_names_its_place(tmp_path, line, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, f"# first\n\n{line}")
