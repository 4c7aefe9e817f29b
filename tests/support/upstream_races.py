"""Races that lie in torch itself, and how a test keeps out of them. No test is run again."""

#: torch 1.5 to 1.8 can hang for good if Python exits before the thread that the first backward pass
#: starts has run: https://github.com/pytorch/pytorch/issues/38231. On two busy cores, 1.7.1 hung in
#: 12 of 40 runs of one backward pass, and in none of 40 that waited 0.1 s. This line of a script
#: makes it wait.
OLD_TORCH_HANGS_AT_EXIT = '__import__("atexit").register(__import__("time").sleep, 0.1)'
#: The `timeout` of such a script, so that a hang that happens all the same is soon over.
HANG_TIMEOUT = 60
