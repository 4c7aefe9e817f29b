matrix:
  torch: [1.5.1, 1.6.0, 1.7.1, 1.12.0, 1.12.1, 2.2.2, 2.16.0]
  backend: local
include:
  - {torch: [1.6.0, 1.7.1], backend: docker}
gpus: [V100, RTX 3080, H100]
cases:
  - shipped:floor-divide
  - shipped:health
  - shipped:integer-division
  - shipped:load-pickled-module
  - shipped:numpy2
  - shipped:weight-norm
