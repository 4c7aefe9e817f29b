script: repro.py
description: A DataLoader whose batch of 200 MB does not fit in Docker's default 64 MiB of /dev/shm.
timeout: 120
# No `expect`: it turns on the environment's `shm_size`, not on a version.
