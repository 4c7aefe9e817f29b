script: repro.py
description: Incident E, a packed bidirectional LSTM with autocast off, on, and off around the LSTM alone.
source: https://github.com/NVIDIA/flowtron/issues/95
params:
  mode: [fp32, autocast, lstm-outside, lstm-outside-cast]
timeout: 120
needs: {torch: ">=1.6"}
expect:
  - signature: CUDNN_STATUS_BAD_PARAM
    when: {torch: "==1.6.0", device: cuda, arch: "<=7.5", params: {mode: [autocast, lstm-outside]}}
    reason: Autocast covers cuDNN's RNNs only from 1.7.0 (pytorch#42385).
