script: repro.py
description: weight_norm over the last dimension, which corrupts the heap on the CPU in 1.12.0.
source: https://github.com/pytorch/pytorch/issues/80569
timeout: 60
expect:
  - status: crash
    when: {torch: "==1.12.0", device: cpu}
    reason: The CPU kernel corrupts the heap, which mostly ends in SIGABRT. Fixed in 1.12.1.
