"""The docker backend, through the Docker SDK."""
