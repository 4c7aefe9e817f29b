script: repro.py
description: An LSTM over 65,536 steps, one more than cuDNN takes.
source: https://github.com/pytorch/pytorch/issues/133751
params:
  length: [65535, 65536]
timeout: 180
expect:
  - signature: CUDNN_STATUS_NOT_SUPPORTED
    when: {torch: ">=2.4,<2.12", device: cuda, params: {length: 65536}}
    reason: Reported on 2.4.0 and 2.5.1, and measured on 2.11.0.
