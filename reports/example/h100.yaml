# That machine had no network, so both environments use the torch 2.11.0 that it came with.
include:
  - {name: torch2.11.0-local, interpreter: python3}
  - {name: torch2.11.0-docker, image: host-torch}
gpus: [V100, sm_86, H100]
cases: ["shipped:*"]
