matrix: {torch: [1.7.1, 2.1.2]}
hosts: [local]
requirements: requirements.txt
shm_size: 1g
memory: 2g
network: true
mounts: [data:/data]
template: image/no-copy.j2
cases: [loose.py, "shipped:health"]
