script: repro.py
description: floor_divide of a negative number, which rounds toward zero before 1.13.
source: https://docs.pytorch.org/docs/stable/generated/torch.floor_divide.html
timeout: 60
needs: {torch: ">=1.5"}
expect:
  - signature: floor_divide(-7, 2) is -3
    status: wrong
    when: {torch: ">=1.5,<1.13"}
    reason: Despite its name it truncates, until 1.13.
