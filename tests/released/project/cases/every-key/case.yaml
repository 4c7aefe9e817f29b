script: repro.py
args: --length {length}
description: Every key of release 0.1.
source: https://example.org/report
params: {length: [1, 65536]}
timeout: 90s
repeat: 2
exclusive: true
needs: {gpus: 1, torch: 1.6, packages: [numpy]}
max_gpus: 2
expect:
  - signature: CUDNN_STATUS_NOT_SUPPORTED
    status: fail
    reason: The sequence is too long.
    when:
      torch: ">=2.4,<2.12"
      cuda: 12.1
      cudnn: ">=9"
      python: 3.12
      arch: sm_86
      device: cuda
      gpu: V100
      backend: local
      params: {length: 65536}
