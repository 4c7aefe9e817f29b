"""`matrix upgrade`: what breaks between two stacks, and the patch for it.

target.py, pins.py   choose the new torch, Python and packages
upgrade.py           runs the new side again and again, going on past one break after another
  bench.py             the two sides, and one run of the new with a plan applied
  errors.py            where a run's errors arose
  calls.py             asks both sides about single calls
  dependencies.py      finds the release of a package that cures its error
rules.py, rules.yaml the known changes, and their mechanical edits
  edits.py             applies a rule to a file's syntax tree
  sources.py           the user's files, their edited copies, and the patch
unreached.py         the lines that did not run, and the removed names in them
answer.py, result.py, files.py   say it all
"""
