"""Made-up runs for the tests of reports and findings."""

from itertools import product

from torch_matrix.model.result import FAILING, EnvironmentInfo, Result, Run

H100 = "NVIDIA H100 80GB HBM3"
ARCHS = {H100: "9.0", "V100": "7.0", "sm_86": "8.6", "T4": "7.5"}


def cell(status="pass", torch="2.1.2", backend="docker", case="conv", gpu="cpu", **fields):
    defaults = {"env": f"torch{torch}-{backend}", "params": {}, "arch": ARCHS.get(gpu, "")}
    if status in FAILING:
        defaults |= {"signature": "RuntimeError: boom", "message": "RuntimeError: boom"}
    if status == "not_run":
        defaults["prediction"] = "native"
    return Result(
        torch=torch, backend=backend, case=case, gpu=gpu, status=status, **defaults | fields
    )


def run_of(*cells, settings=None, **fields):
    environments = {
        c.env: EnvironmentInfo(c.env, c.backend, c.env_digest, (settings or {}).get(c.env, {}))
        for c in cells
    }
    return Run(list(cells), environments, **fields)


_BUILDS = [
    ("1.6.0", "10.1", "3.7", "docker"),
    ("1.7.1", "10.2", "3.8", "docker"),
    ("1.7.1", "11.0", "3.8", "docker"),
    ("1.8.1", "11.1", "3.8", "docker"),
    ("1.10.2", "11.3", "3.9", "docker"),
    ("1.12.0", "11.6", "3.10", "docker"),
    ("1.12.1", "11.6", "3.10", "docker"),
    ("2.1.2", "12.1", "3.11", "docker"),
    ("2.1.2", "12.1", "3.11", "local"),
    ("2.4.1", "12.4", "3.12", "docker"),
    ("2.9.0", "12.8", "3.12", "docker"),
]
_CASES = {
    "conv3d": {"ddp": [False, True], "precision": ["fp32", "fp16", "bf16"], "pressure": [0, 0.9]},
    "weight_norm": {},
    "dataloader": {"workers": [0, 4]},
    "attention": {"length": [1024, 65536]},
    **{f"health_{number}": {} for number in range(12)},
}


def _outcome(torch, cuda, backend, gpu, case, params):
    old = cuda.startswith("10")
    if torch == "1.8.1" and gpu in ("cpu", H100):
        return {"status": "unavailable", "message": "the wheel could not be downloaded"}
    if gpu not in ("cpu", H100):
        verdict = "unsupported" if old and gpu == "sm_86" else "native"
        return {"status": "not_run", "prediction": verdict}
    if gpu == H100 and old:
        return _failure(
            "fail",
            "RuntimeError: CUDA error: no kernel image is available for execution on the device",
        )
    if case == "conv3d" and params["ddp"] and params["precision"] == "fp16" and torch < "2":
        return _failure("fail", "RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED")
    if case == "weight_norm" and torch == "1.12.0":
        return _failure("wrong", "weight_g.grad is off the reference") | {
            "expectation": "still_broken"
        }
    if case == "dataloader" and params["workers"] and (torch, backend) == ("2.1.2", "docker"):
        return _failure("crash", "DataLoader worker is killed by signal: Bus error")
    if case == "attention" and gpu == "cpu":
        return {"status": "skipped", "message": "needs a GPU"}
    if case == "attention" and params["length"] > 1024 and torch == "2.4.1":
        return _failure("wrong", "output has NaN")
    return {"status": "pass"}


def _failure(status, message):
    return {"status": status, "message": message, "signature": message}


def wide_run():
    """About the size and the shape of the matrix.yaml that we ship."""
    run = Run()
    for torch, cuda, python, backend in _BUILDS:
        env = f"torch{torch}-cu{cuda.replace('.', '')}-py{python}-{backend}"
        settings = {"torch": torch, "cuda": cuda, "python": python}
        dockerfile = f"FROM debian:12-slim\nRUN pip install torch=={torch}\n"
        run.environments[env] = EnvironmentInfo(env, backend, "", settings, dockerfile)
        run.stacks[env] = settings | {"shm_size": 64 << 20, "packages": {"numpy": "1.26.4"}}
        for (case, axes), gpu in product(_CASES.items(), ["cpu", *ARCHS]):
            for values in product(*axes.values()):
                params = dict(zip(axes, values, strict=True))
                fields = _outcome(torch, cuda, backend, gpu, case, params)
                if fields["status"] not in ("not_run", "unavailable"):
                    fields |= {"stack": env, "seconds": 1.25, "finished": "2026-01-02T03:04:05Z"}
                fields |= {"env": env, "cuda": cuda, "python": python, "params": params}
                run.cells.append(cell(torch=torch, backend=backend, case=case, gpu=gpu, **fields))
    return run


HOSTILE = (
    "=1+1 | [bold]x[/] </script><img src=x onerror=alert(1)> <!-- ]]> `a` *b* [c](d) ~~e~~ {{f}}"
    " \x1b[31m\x1b]0;title\x07\x00\r\n\ud800 é"
)


def hostile_run():
    """Markup of every format, in every string."""
    names = {"env": HOSTILE, "gpu": HOSTILE, "stack": "s", "torch": HOSTILE}
    return run_of(
        cell(
            "fail",
            case=HOSTILE,
            params={HOSTILE: HOSTILE},
            message=HOSTILE,
            signature=HOSTILE,
            **names,
        ),
        cell("pass", case=HOSTILE, params={HOSTILE: 1}, **names),
        cell("error", message=HOSTILE, **names),
        settings={HOSTILE: {HOSTILE: HOSTILE}},
        stacks={"s": {HOSTILE: HOSTILE}},
        warnings=[HOSTILE],
    )


def suite(outcomes, torch="2.1.2", numpy="", **fields):
    """A cell of tests. Each outcome is `pass`, `skipped`, or the message of a failure."""
    tests = tuple(
        {"id": name, "status": said, "message": ""}
        if said in ("pass", "skipped")
        else {"id": name, "status": "fail", "message": said}
        for name, said in outcomes.items()
    )
    error = next((test["message"] for test in tests if test["message"]), "")
    defaults = {"case": "unit", "tests": tests, "message": error, "signature": error}
    if numpy:
        defaults |= {"env": f"torch{torch}-numpy{numpy}", "packages": {"numpy": numpy}}
    return cell("fail" if error else "pass", torch, **defaults | fields)


NO_NUMPY = "RuntimeError: Numpy is not available"


def suite_run(passing=5):
    """24 tests need NumPy, which old torch lacks beside NumPy 2. One fails everywhere."""
    cells = []
    for torch, numpy in product(("2.2.2", "2.6.0"), ("1.26.4", "2.1.3")):
        broken = (torch, numpy) == ("2.2.2", "2.1.3")
        outcomes = {"t.py::known": "AssertionError: known", "t.py::gpu": "skipped"}
        outcomes |= {f"t.py::array[{n}]": NO_NUMPY if broken else "pass" for n in range(24)}
        outcomes |= {f"t.py::plain[{n}]": "pass" for n in range(passing)}
        cells.append(suite(outcomes, torch, numpy))
    return run_of(*cells)
