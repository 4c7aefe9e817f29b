script: repro.py
description: The error of a convolution against fp64, with TF32 on and off. Neither is wrong.
params:
  tf32: [true, false]
timeout: 120
