include:
  - {name: one, interpreter: /opt/example/venv, env: {SIDE: "1"}}
  - {name: two, interpreter: /opt/example/venv, env: {SIDE: "2"}}
gpus: [V100]
cases:
  - {name: statuses, run: pytest -q test_statuses.py, expect: {test: test_known}}
  - {name: train, run: "python train.py {rate}", params: {rate: [1, 2]}, artifacts: ["*.txt"], values: {top1: 'top1 (\S+)'}}
