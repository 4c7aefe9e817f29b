# Every key of release 0.1, but for `hosts` and `slurm`, which have files of their own.
matrix:
  torch: [1.7.1, 1.10, 2.1.2]
  cuda: [10.2, 12.1]
  backend: [docker, local]
include:
  - {torch: 1.7.1+cu101, python: 3.6, gpu: V100, backend: [docker, local, apptainer]}
  - {torch: 2.4.1, cudnn: [bundled, 9.5], backend: [local, apptainer]}
  - {torch: 2.6.0, cuda: cpu, backend: local, packages: ["numpy>=2", torchaudio]}
  - {torch: 1.8.2, cuda: 10.2, channel: pytorch-lts, backend: [docker, local, apptainer]}
  - {torch: 1.12.1, cuda: 11.3, source: conda, backend: local}
  - {torch: 1.5.1, cuda: 12.1, backend: local}
  - {torch: 2.7.1, cuda: 12.5, backend: local}
  - {name: mine, interpreter: /opt/absent/bin/python, env: {LD_LIBRARY_PATH: /opt/lib}}
  - {name: ngc, image: "nvcr.io/nvidia/pytorch:20.08-py3", interpreter: /opt/conda/bin/python, backend: [docker, apptainer]}
  - name: options
    torch: 2.1.2
    backend: docker
    requirements: requirements.txt
    env: {OMP_NUM_THREADS: 2, DISPLAY: }
    shm_size: 64m
    memory: 8g
    network: true
    mounts: ["/usr:/data", "/var:/out:rw"]
    limits: {memlock: -1, stack: 8388608, nproc: 4096}
  - {name: template, torch: 1.7.1, backend: [docker, apptainer], template: image/every-variable.j2}
  - {name: no-copy, torch: 1.7.1, backend: [docker, apptainer], template: image/no-copy.j2}
exclude:
  - {torch: 1.10, cuda: 10.2, python: 3.8, source: wheel, backend: local}
  - {name: "ngc*", case: loose, gpu: sm_86}
  - {cudnn: 9.5, backend: apptainer}
packages: [torchvision]
env: {SEED: 1}
limits: {nofile: 1024}
gpus: [V100, sm_86]
cases: [cases/*, loose.py]
project: lib
workdir: project
timeout: 5m
catalog: rows
