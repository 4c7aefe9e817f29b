"""The steps of the GitHub Action in action.yml: `python -m torch_matrix.cli.action STEP`."""
