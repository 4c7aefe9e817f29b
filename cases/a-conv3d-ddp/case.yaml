script: repro.py
description: Incident A, two Conv3d layers over DDP, precision and free GPU memory.
source: https://github.com/open-mmlab/mmcv/issues/885
params:
  ddp: [false, true]
  precision: [fp32, fp16]
  memory: [free, tight]
timeout: 300
exclusive: true
max_gpus: 2
# No `expect`: nobody has shown that this script fails where the reporter's model did.
