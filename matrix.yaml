# The five incidents of docs/incidents.md, each beside a build that mends it, and a current torch.
# For A and D no fix is known, so theirs is the build to try next: the first with cuDNN 8 and sm_86.
# `matrix plan` says what this builds. For one incident: matrix run --env 'c-*' --case 'c-*'
include:
  - {name: a-1.7.1-cu101, torch: 1.7.1, cuda: 10.1, python: 3.8}
  - {name: a-try-1.8.1-cu111, torch: 1.8.1, cuda: 11.1, python: 3.8}

  - {name: b-1.8.2-cu102, torch: 1.8.2, cuda: 10.2, python: 3.7, channel: pytorch-lts}
  - {name: b-fix-1.8.2-cu111, torch: 1.8.2, cuda: 11.1, python: 3.7}

  - {name: c-1.4.0-cu101, torch: 1.4.0, cuda: 10.1}
  - {name: c-fix-1.5.1-cu102, torch: 1.5.1, cuda: 10.2}

  - {name: d-1.3.1-cu100, torch: 1.3.1, cuda: 10.0, python: 3.6, channel: defaults}
  - {name: d-try-1.8.1-cu111, torch: 1.8.1, cuda: 11.1, python: 3.6}

  - {name: e-1.6.0-cu102, torch: 1.6.0, cuda: 10.2}
  - {name: e-fix-1.7.1-cu102, torch: 1.7.1, cuda: 10.2}

  - {name: current, torch: latest}

gpus: [GTX 1070, V100, sm_86]
cases: [cases/*]
