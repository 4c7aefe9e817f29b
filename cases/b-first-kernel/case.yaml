script: repro.py
description: Incident B, the time to the first kernel and then a convolution's backward pass.
source: https://github.com/pytorch/pytorch/issues/45021
timeout: 180
expect:
  - signature: compiling PTX
    status: timeout
    when: &cuda_10_on_ampere {device: cuda, cuda: "<11", arch: ">=8.0"}
    reason: The build has no machine code for this GPU, so the driver compiles all of its PTX.
  - signature: Unable to find a valid cuDNN algorithm
    when: *cuda_10_on_ampere
    reason: cuDNN 7.6 supports no GPU after 7.5.
  - signature: no kernel image is available
    when: *cuda_10_on_ampere
    reason: Wheels from 1.6 have no PTX, so they fail at once where conda builds stall.
