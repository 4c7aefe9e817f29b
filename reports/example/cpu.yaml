matrix:
  torch: [1.4.0, 1.5.1, 1.6.0, 1.7.1, 1.12.0, 1.12.1, 2.4.1, 2.16.0]
  backend: local
include:
  - {torch: [1.6.0, 1.7.1], backend: docker}
gpus: [V100, sm_86, H100]
cases: ["shipped:*"]
