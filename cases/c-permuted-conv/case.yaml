script: repro.py
description: Incident C, a convolution of permuted input, over contiguity and kernel size.
source: https://github.com/pytorch/pytorch/issues/32395
params:
  contiguous: [false, true]
  kernel: [1, 3]
timeout: 120
expect:
  - signature: CUDNN_STATUS_NOT_SUPPORTED
    when: {torch: "==1.4.0", device: cuda, arch: "<=7.5", params: {contiguous: false, kernel: 1}}
    reason: Reported for 1.4.0, and not for 1.3 or 1.5.
