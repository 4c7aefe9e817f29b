"""Pure functions from results and bug reports to answers."""
