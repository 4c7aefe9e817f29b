"""Runs a command in a fork of the server, which has imported torch, as a new `python` would run it.

    preload.py    the server's import of torch, and what it did beside loading modules
    process.py    how the fork starts and exits
    script.py     runs a script or a module as `__main__`
    prelude.py    hides torch until the command imports it, and checks what came before
      effects.py    what may happen in a prelude, since it can safely happen twice
      submodules.py hides the standard submodules that only torch has imported
      source.py     the scripts whose prelude is plain to see, and needs no watching
    trial.py      whether the fork goes on, or the server starts the command anew

The prelude is all that a command does before its first `import torch`. If that could have changed
how torch starts, the fork is dropped, and the command runs in a new process. A fork is dropped
before the prelude's first effect too, so nothing that can be seen ever happens twice. Any doubt
costs time, and never an outcome.
"""
