script: repro.py
description: Incident D, a Res2Net block under anomaly detection, its gradients checked against the CPU's.
params:
  cudnn: [true, false]
timeout: 180
# No `expect`: the reporter's GPU and the cause are unknown.
