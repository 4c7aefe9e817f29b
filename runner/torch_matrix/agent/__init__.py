"""Runs inside an environment: standard library only, Python 3.6 and later.

    guardian   the first process; ends everything below it when the runner goes away
      server   imports torch once, then takes the requests of protocol.py on standard input
        cell   a fork of the server (forking/) or a new process; probes/ watches it

The package is copied into the environment under another name, so its imports are relative.
"""
