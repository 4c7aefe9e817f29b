import sys

from torch_matrix.cli.action import runner, steps
from torch_matrix.errors import MatrixError

try:
    {"prepare": steps.prepare, "run": steps.run}[sys.argv[1]]()
except MatrixError as error:
    runner.annotate("error", str(error))
    sys.exit(error.exit_code)
