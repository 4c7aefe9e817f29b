"""Small helpers that know nothing of environments, cells or runs."""
