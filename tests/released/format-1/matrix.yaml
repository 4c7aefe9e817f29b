matrix:
  torch: [1.6.0, 1.7.1]
  backend: docker
include:
  - {name: never-released, torch: 1.7.9}
exclude:
  - {torch: 1.6.0, case: statuses}
gpus: [V100, sm_86]
cases: [cases/*, "shipped:integer-division"]
