"""matrix: run a PyTorch reproducer across environments and GPUs."""
