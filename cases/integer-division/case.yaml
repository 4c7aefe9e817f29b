script: repro.py
description: Division of integer tensors, which floors up to 1.5, raises in 1.6 and is exact from 1.7.
timeout: 60
expect:
  - signature: Integer division of tensors
    when: {torch: "==1.6.0"}
    reason: 1.6 refuses it for one release, between the old meaning and the new.
