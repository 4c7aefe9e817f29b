"""Answers that take further runs: `matrix diff` and `matrix bisect`."""
