"""`matrix bisect`: which release, commit or day changed an outcome."""
