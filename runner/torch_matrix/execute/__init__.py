"""Runs a plan: builds beside runs, leases on GPUs, and a result stored as each cell ends."""
