"""`matrix upgrade`: what breaks between two stacks, and the patch for it.

`steps.py` has the whole command, step by step. Its parts:

    target.py, pins.py   choose the new torch, Python and packages
    upgrade.py           runs the new side again and again, going on past one break after another
      bench.py             the two sides, and one run of the new with a plan applied
      breaks.py            what has been found, and the plan that gets past it
      changes.py           finds results that change with no error
      failures.py          finds a way past each error, which errors.py reads
      calls.py             asks both sides about single calls
      dependencies.py      finds the release of a package that cures its break
    rules.py, rules.yaml the known changes, and their mechanical edits
      edits.py, names.py   apply a rule to a file's syntax tree
      sources.py           the user's files, their edited copies, and the patch
    causes.py            looks outside torch, when no call explains other losses
    unreached.py         the lines that did not run, and the removed names in them
    answer.py            which edits are confirmed; result.py and files.py show it
"""
