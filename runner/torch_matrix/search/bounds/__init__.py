"""Finds out whether a project's declared lower bounds are true.

environments.py    makes an environment for any choice of releases, on one Python
suite.py           runs the user's command, and says which of its failures count
raising.py         raises the bounds that are to blame, on one Python
bounds.py          goes through the Pythons, the lowest first
result.py          the answer, as data and as text
"""
