script: repro.py
description: Convolution, RNN, batch norm and attention, each checked against fp64 on the CPU.
params:
  layer: [conv, rnn, batchnorm, attention]
  precision: [fp32, fp16]
timeout: 120
