matrix: {torch: 2.1.2, backend: [local, apptainer]}
cases: [loose.py]
slurm:
  partition: batch
  account: lab
  qos: normal
  gres: gpu:1
  constraint: avx2
  time: 30m
  cpus: 4
  memory: 16g
  gpus:
    V100: {gres: "gpu:v100:1", partition: old}
    cpu: {cpus: 2}
