"""`matrix init -- COMMAND`: finds an environment in which a command runs, by experiment.

`start` makes the first `Choice`, `pins` resolves one, and `search` runs it. `failure` reads how
that ended, `repairs` proposes the next choices, and `files` writes the best one down.
"""
