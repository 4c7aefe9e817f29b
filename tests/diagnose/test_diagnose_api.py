"""`torch_matrix.diagnose`."""

import json

import pytest

import torch_matrix
from torch_matrix.cli.diagnose import diagnose as command

REPORT = "torch 1.9.0+cu102, RTX 3090\nCUDA error: no kernel image is available\n"


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "report.txt"
    path.write_text(REPORT, encoding="utf-16")
    return path


def test_a_file_and_its_text_give_the_same_typed_result(report):
    result = torch_matrix.diagnose(report)
    assert result == torch_matrix.diagnose(text=REPORT)
    assert isinstance(result, torch_matrix.DiagnoseResult)
    assert (result.cause, result.environment["gpu_arch"]) == ("arch_unsupported", "sm_86")
    assert (result.stated["cuda"].value, result.stated["cuda"].line) == ("10.2", 1)
    assert [quote.line for quote in result.causes[0].evidence] == [1, 2]
    assert "torch==1.9.0+cu111" in result.causes[0].install


def test_the_command_prints_the_result(report, capsys):
    result = torch_matrix.diagnose(report)
    command(str(report))
    command(str(report), as_json=True)
    assert capsys.readouterr().out == f"{result}\n{result.to_json()}\n"
    assert str(result).startswith("Cause: arch_unsupported (strong)\n")
    keys = ["environment", "cause", "stated", "implied", "causes", "questions"]
    assert list(json.loads(result.to_json())) == keys


def test_init_names_the_file_that_it_wrote(tmp_path):
    result = torch_matrix.diagnose(text=REPORT, init=str(tmp_path / "new"))
    assert result.matrix_file == tmp_path / "new" / "matrix.yaml"
    assert "sm_86" in result.matrix_file.read_text()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "one report"),
        ({"file": "report.txt", "text": REPORT}, "one report"),
        ({"text": " \n"}, "empty"),
        ({"file": "absent.txt"}, "cannot read"),
    ],
)
def test_bad_input(arguments, words):
    with pytest.raises(torch_matrix.InputError, match=words):
        torch_matrix.diagnose(**arguments)
