"""Scripts that are awkward with CUDA end the same forked as in a new process."""

import json
import textwrap

from tests.gpu.conftest import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU

START = """\
import os, sys, torch
def say(*words): print("said:", *words)
if __name__ == "__main__": print("forked:", "guardian" in open("/proc/self/cmdline").read())
"""
#: name: (status, script)
SCRIPTS = {
    "untouched": (
        "skipped",
        """
        say(torch.cuda.is_initialized(), "libcudnn_graph" in open("/proc/self/maps").read())
        say(torch.cuda.device_count(), torch.cuda.memory_reserved(), sys.argv[1:])
        """,
    ),
    "seeded": (
        "pass",
        """
        torch.manual_seed(1)
        say(torch.nn.Conv2d(2, 2, 3).cuda()(torch.randn(1, 2, 4, 4, device="cuda")).tolist())
        """,
    ),
    "hides_the_gpu": (
        "fail",
        """
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        torch.ones(1, device="cuda")
        """,
    ),
    "blocks_launches": (
        "fail",
        """
        os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
        torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")]
        say("not reached")
        """,
    ),
    "sets_the_allocator": (
        "pass",
        """
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        kept = torch.ones(1, device="cuda")
        say([segment["is_expandable"] for segment in torch.cuda.memory_snapshot()])
        """,
    ),
    "error_never_seen": (
        "pass",
        'kept = torch.ones(2, device="cuda")[torch.tensor([5], device="cuda")]',
    ),
    "cuda_at_exit": (
        "pass",
        """
        import atexit
        class Last:
            def __del__(self): say(self.tensor.sum().item())
        last = Last()
        last.tensor = torch.ones(3, device="cuda")
        atexit.register(lambda: say(torch.ones(2, device="cuda").sum().item()))
        """,
    ),
    "forks_around_cuda": (
        "pass",
        """
        def child():
            process = torch.multiprocessing.get_context("fork").Process(target=torch.cuda.init)
            process.start(); process.join()
            return process.exitcode
        sys.stderr = open(os.devnull, "w")
        say(child(), torch.ones(1, device="cuda").item(), child())
        """,
    ),
    "shares_a_tensor": (
        "pass",
        """
        def add(rank, tensor): tensor += 1; torch.cuda.synchronize()
        if __name__ == "__main__":
            shared = torch.ones(1, device="cuda")
            torch.multiprocessing.spawn(add, (shared,))
            say(shared.item())
        """,
    ),
    "group_left_open": (
        "pass",
        """
        os.environ["MASTER_ADDR"] = "127.0.0.1"
        torch.distributed.init_process_group("nccl", rank=0, world_size=1)
        total = torch.ones(1, device="cuda")
        torch.distributed.all_reduce(total)
        say(total.item())
        """,
    ),
}


def ends(project, isolation):
    project.call("run", "--gpu", "0", "--isolation", isolation, "--out", isolation, status=1)
    found = {}
    for name, cell in project.by_case(isolation).items():
        log = project.log(name, isolation)
        assert f"forked: {isolation == 'auto'}" in log, name
        said = [line for line in log.splitlines() if line.startswith("said:")]
        found[name] = cell["status"], cell["message"], said
    return found


def test_awkward_scripts(project, env):
    for name, (_, code) in SCRIPTS.items():
        project.case(name, START + textwrap.dedent(code), args="--batch 'a b'")
    project.matrix(env)
    forked, fresh = ends(project, "auto"), ends(project, "fresh")
    assert forked == fresh
    statuses = {name: end[0] for name, end in forked.items()}
    assert statuses == {name: status for name, (status, _) in SCRIPTS.items()}, json.dumps(forked)
