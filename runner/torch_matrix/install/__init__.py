"""Installs the user's project, and packages that are built against torch, on an environment."""
