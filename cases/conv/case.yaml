script: repro.py
description: One plain convolution, which shows a shadowed cuDNN or a build with no code for the GPU.
timeout: 120
