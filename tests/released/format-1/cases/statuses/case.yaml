script: repro.py
params: {ending: [pass, fail, wrong, crash, timeout, skipped]}
timeout: 3
