"""What scripts outside the project import or start."""

import subprocess
import sys
from pathlib import Path

from torch_matrix import load

STORED = Path(__file__).with_name("format-1")
COLUMNS = """
    env torch cuda cudnn python backend gpu arch case label status prediction expectation
    signature message seconds finished measured param.ending value.answer value.quotient
"""


def test_dataframe_reads_a_folder_and_a_report():
    for source in ("run", "report.json"):
        table = load(STORED / source).dataframe()
        assert set(COLUMNS.split()) <= set(table.columns)
        assert table["status"].value_counts().to_dict() == {
            "unavailable": 21,
            "not_run": 16,
            "fail": 2,
            "pass": 2,
            "wrong": 1,
            "crash": 1,
            "timeout": 1,
            "skipped": 1,
        }


def test_a_case_has_every_function_of_matrix_case(project, plain):
    code = """
        import inspect
        import matrix_case as m

        def parameters(function):
            return list(inspect.signature(function).parameters)

        assert parameters(m.check)[:4] == ["name", "tensor", "reference", "tolerance"]
        assert parameters(m.check_module)[:3] == ["module", "inputs", "tolerance"]
        assert m.device == "cpu" and m.TOLERANCES["float32"] == 5e-4
        m.stage(text="recording")
        m.record(name="loss", number=0.5)
        if m.params["end"] == "skip":
            m.skip(reason="not here")
        if m.params["end"] == "wrong":
            m.wrong(message="off by one")
    """
    project.matrix(plain)
    project.case("helper", code, params={"end": ["pass", "skip", "wrong"]})
    project.call("run", "--gpu", "none", status=1)
    cells = {cell["params"]["end"]: cell for cell in project.cells()}
    assert (cells["pass"]["status"], cells["pass"]["values"]) == ("pass", {"loss": 0.5})
    assert (cells["skip"]["status"], cells["skip"]["message"]) == ("skipped", "not here")
    assert (cells["wrong"]["status"], cells["wrong"]["message"]) == ("wrong", "off by one")


def test_the_catalogue_can_be_refreshed_as_a_module():
    command = [sys.executable, "-m", "torch_matrix.catalog.refresh", "--help"]
    assert "--into" in subprocess.check_output(command, text=True)
