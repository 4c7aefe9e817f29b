"""The cell tags that Jupyter's own runner, nbclient, obeys."""


def notebook(*cells):
    """Each cell is its source, then its tags."""
    code = [{"cell_type": "code", "source": c[0], "metadata": {"tags": c[1:]}} for c in cells]
    return {"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": code}


def test_a_tag_skips_its_cell_or_allows_its_error_and_no_other(project, plain):
    cells = [
        ("ran = []",),
        ("ran.append('skipped')", "slow", "skip-execution"),
        ("ran.append('allowed'); raise KeyError('shown on purpose')", "raises-exception"),
        ("raise ValueError(ran)", "slow"),
    ]
    project.write("tagged.ipynb", notebook(*cells))
    project.matrix(plain, cases=["tagged.ipynb"])
    project.call("run", "--gpu", "none", status=1)
    [cell] = project.cells()
    assert (cell["status"], cell["message"]) == ("fail", "ValueError: ['allowed']")
