"""Runs cells in Slurm jobs: one for each environment and column."""
