script: repro.py
description: torch.load of a whole pickled module, which is refused from 2.6.
source: https://docs.pytorch.org/docs/stable/notes/serialization.html
timeout: 60
expect:
  - signature: Weights only load failed
    when: {torch: ">=2.6"}
    reason: "`weights_only` is true by default from 2.6."
