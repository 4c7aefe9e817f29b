"""Backends make an environment and start an agent in it."""
