"""No secret of a command or a .env reaches the terminal, the run folder or a report."""

import pytest

VALUES = ["Qm4x-81zzKp0a", "Wv7n-55bbRt2c", "Ej2k-09ccLm6d", "Ty6u-34ddHn8e", "Op1s-72eeFg3f"]
VARIABLE, OPTION, HYDRA, PASSWORD, DOTENV = VALUES
TRAIN = """
import os, sys, warnings
text = " ".join([os.environ["HF_TOKEN"], *sys.argv[1:], open(".env").read().split("=")[1]])
print(text)
warnings.warn(text)
raise ValueError(text)
"""
SUITE = """
import pytest
KEY = open(".env").read().strip().split("=")[1]
@pytest.mark.parametrize("key", [KEY])
def test_login(key): assert key == "other"
"""
LINE = (
    f"HF_TOKEN={VARIABLE} python train.py --token {OPTION} logger.api_key={HYDRA} "
    f"--db pg://ann:{PASSWORD}@db/runs --max-tokens 512 {DOTENV}"
)


@pytest.mark.parametrize("in_file", [False, True])
def test_nothing_that_is_shown_or_stored_holds_a_secret(project, plain, in_file):
    project.write(".env", f"SERVICE_KEY={DOTENV}\n")
    project.write("train.py", TRAIN)
    project.write("test_a.py", SUITE)
    project.matrix(plain, cases=[{"run": LINE}, {"run": "pytest test_a.py"}])
    command = () if in_file else ("--", "bash", "-c", LINE)
    calls = [
        project.call("plan", "--gpu", "none", "--json", status=0),
        project.call("run", "--gpu", "none", "-v", *command, status=1),
        *(
            project.call("report", "reports", "--format", kind, status=0)
            for kind in ("md", "json", "junit", "csv")
        ),
    ]
    stored = [path for path in (project.folder / "reports").rglob("*") if path.is_file()]
    texts = {str(path): path.read_text(errors="replace") for path in stored}
    texts |= {f"call {n}": done.stdout + done.stderr for n, done in enumerate(calls)}
    assert [(where, v) for where, text in texts.items() for v in VALUES if v in text] == []
    assert "--token *** logger.api_key=***" in project.log("train")
    assert "--max-tokens 512" in project.log("train")


def test_a_mistyped_line_is_not_echoed_with_its_secret(project):
    for words in (["plan", f"HF_TOKEN={VARIABLE}"], ["run", "--torch", "2.6", "--", "bash", LINE]):
        error = project.call(*words, status=2).stderr
        assert "HF_TOKEN=***" in error and VARIABLE not in error


def test_a_dotenv_above_or_deep_in_the_project_and_a_login(project, plain):
    project.write(".env", f"SERVICE_KEY={DOTENV}\n")
    project.write("ci/conf/local/.env", f"OTHER_KEY={HYDRA}\n")
    command = f"sh -c 'cat ../.env conf/local/.env; echo $0 $1' --user ann:{PASSWORD}"
    project.write("ci/matrix.yaml", {"include": [plain], "cases": [{"run": command}]})
    project.call("run", "-f", "ci/matrix.yaml", "--gpu", "none", status=0)
    stored = [path for path in (project.folder / "ci/reports").rglob("*") if path.is_file()]
    text = "".join(path.read_text() for path in stored)
    assert "OTHER_KEY=***" in text and not [s for s in (DOTENV, HYDRA, PASSWORD) if s in text]
