script: repro.py
description: A tensor's .numpy(), which fails when torch before 2.3 meets NumPy 2.
source: https://github.com/pytorch/pytorch/issues/132179
timeout: 60
needs: {packages: [numpy]}
# No `expect`: these releases get NumPy 1 unless the environment has `packages: ["numpy>=2"]`.
