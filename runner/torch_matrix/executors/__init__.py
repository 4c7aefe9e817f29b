"""Executors take cells and run them: on this machine, on engines over ssh, or on Slurm."""
