"""The functions that `torch_matrix` offers, one file for each command."""
