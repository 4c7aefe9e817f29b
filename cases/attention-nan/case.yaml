script: repro.py
description: NaN in the query's gradient from cuDNN's attention, with a mask and very low scores.
source: https://github.com/pytorch/pytorch/issues/196678
params:
  length: [640, 704]
  kernel: [cudnn, math]
timeout: 120
needs: {torch: ">=2.3"}
expect:
  - signature: the gradient of q is not finite
    status: wrong
    when:
      torch: "==2.11.0"
      cuda: ">=12.8"
      arch: "==9.0"
      device: cuda
      params: {length: 704, kernel: cudnn}
    reason: Measured on an H100 with cuDNN 9.19.
