"""A stand-in for GitHub Actions, which runs the steps of action.yml.

Shell steps run for real, and the API of artifacts is served on loopback. GitHub's own actions are
replaced by the few lines of `Job` that do what their documentation says.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "ghs_standin0123456789"
_ARTIFACTS = "/repos/lab/model/actions/artifacts"


class _Api(BaseHTTPRequestHandler):
    def do_GET(self):
        url, github = urlsplit(self.path), self.server.github
        if url.path.startswith("/files/"):
            github.tokens_at_the_store.append(self.headers["Authorization"])
            return self._answer(200, github.artifacts[int(url.path[7:])]["zip"])
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self._answer(403, b"{}")
        if url.path == _ARTIFACTS:
            named = [a for a in github.artifacts if [a["name"]] == parse_qs(url.query)["name"]]
            listed = [artifact | {"zip": None} for artifact in reversed(named)]
            return self._answer(200, json.dumps({"artifacts": listed}).encode())
        number = re.fullmatch(rf"{_ARTIFACTS}/(\d+)/zip", url.path)[1]
        return self._answer(302, b"", Location=f"{github.store_url}/files/{number}")

    def _answer(self, status, body, **headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class GitHub:
    """One repository, with its artifacts and its caches."""

    def __init__(self, folder):
        self.folder = folder
        self.artifacts, self.caches, self.tokens_at_the_store = [], {}, []
        self._servers = [HTTPServer(("127.0.0.1", 0), _Api) for _ in range(2)]
        self.url, self.store_url = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)
        for server in self._servers:
            server.github = self
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add_artifact(self, name, files, run, branch="main", is_fork=False, expired=False):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for file, data in files.items():
                archive.writestr(file, data)
        origin = {"repository_id": 1, "head_repository_id": 1 + is_fork, "head_branch": branch}
        artifact = {"id": len(self.artifacts), "name": name, "expired": expired}
        self.artifacts.append(artifact | {"workflow_run": origin | {"id": run}})
        self.artifacts[-1]["zip"] = content.getvalue()


class Job:
    """One job of a workflow run: a push to main, or any other event of a pull request."""

    def __init__(self, github, workspace, run, event, variables):
        self.github, self.workspace, self.run_id = github, workspace, run
        self.branch = "main" if event == "push" else "topic"
        self.log, self.summary, self.uploaded = "", "", {}
        self._files = Path(tempfile.mkdtemp(dir=github.folder))
        (self._files / "event").write_text('{"repository": {"default_branch": "main"}}')
        self._context = {"github.token": TOKEN, "runner.environment": "github-hosted"}
        self.variables = {
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_API_URL": github.url,
            "GITHUB_EVENT_NAME": event,
            "GITHUB_EVENT_PATH": str(self._files / "event"),
            "GITHUB_JOB": "test",
            "GITHUB_OUTPUT": str(self._files / "output"),
            "GITHUB_REF": "refs/pull/7/merge" if event == "pull_request" else "refs/heads/main",
            "GITHUB_REPOSITORY": "lab/model",
            "GITHUB_RUN_ID": str(run),
            "GITHUB_STEP_SUMMARY": str(self._files / "summary"),
            "GITHUB_WORKFLOW": "matrix",
            "GITHUB_WORKSPACE": str(workspace),
            "RUNNER_ARCH": "X64",
            "RUNNER_OS": "Linux",
            "RUNNER_TEMP": str(github.folder),
            **variables,
        }

    def use_action(self, inputs):
        """Runs the Action, and returns the exit status of the step that failed, or 0."""
        for name, declared in ACTION["inputs"].items():
            self._context[f"inputs.{name}"] = inputs.get(name, self._filled(declared["default"]))
        for step in ACTION["runs"]["steps"]:
            if "if" in step and not all(map(self._holds, step["if"].split("&&"))):
                continue
            status, outputs = self._shell(step) if "run" in step else (0, self._uses(step))
            if status:
                return status
            prefix = f"steps.{step.get('id')}"
            self._context[f"{prefix}.outcome"] = "success"
            self._context |= {f"{prefix}.outputs.{name}": text for name, text in outputs.items()}
        return 0

    def output(self, name):
        return self._filled(ACTION["outputs"][name]["value"])

    @property
    def commands(self):
        """The workflow commands in the log that a runner would obey."""
        log = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return [line.strip() for line in log.splitlines() if line.strip().startswith("::")]

    def _filled(self, value):
        text = str(value).lower() if isinstance(value, bool) else value
        return re.sub(r"\$\{\{ (\S+) }}", lambda name: self._context.get(name[1], ""), text)

    def _holds(self, comparison):
        name, sign, text = re.fullmatch(r"(\S+) ([=!]=) '(.*)'", comparison.strip()).groups()
        return (self._context.get(name, "") == text) == (sign == "==")

    def _shell(self, step):
        for name in ("output", "summary"):
            (self._files / name).write_text("")
        own = {name: self._filled(value) for name, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", self._filled(step["run"])],
            cwd=self.workspace / self._filled(step.get("working-directory", ".")),
            env={**os.environ, **self.variables, **own},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        self.summary += (self._files / "summary").read_text()
        written = (self._files / "output").read_text()
        found = re.findall(r"(?ms)^([\w-]+)<<(\w+)\n(.*?)\n\2$", written)
        return done.returncode, {name: text for name, _, text in found}

    def _uses(self, step):
        actions = {
            "actions/setup-python": lambda **_: {"python-path": sys.executable},
            "actions/cache/restore": self._restore,
            "actions/cache/save": self._save,
            "actions/upload-artifact": self._upload,
        }
        inputs = {name.replace("-", "_"): self._filled(v) for name, v in step["with"].items()}
        return actions[step["uses"].partition("@")[0]](**inputs) or {}

    def _restore(self, path, key, restore_keys):
        caches = self.github.caches
        found = (
            key
            if key in caches
            else max((k for k in caches if k.startswith(restore_keys)), default="")
        )
        for folder, copy in caches.get(found, {}).items():
            assert folder in path.splitlines()
            shutil.copytree(copy, folder, symlinks=True, dirs_exist_ok=True)
        return {"cache-hit": str(found == key).lower() if found else ""}

    def _save(self, path, key):
        assert key not in self.github.caches
        folders = [folder for folder in path.splitlines() if os.path.exists(folder)]
        self.github.caches[key] = {
            folder: shutil.copytree(folder, self._files / str(number), symlinks=True)
            for number, folder in enumerate(folders)
        }

    def _upload(self, name, path, overwrite, include_hidden_files="", if_no_files_found=""):
        assert not re.search(r'[":<>|*?\r\n\\/]', name)
        top = Path(path)
        paths = (
            {top.name: top}
            if top.is_file()
            else {str(p.relative_to(top)): p for p in top.rglob("*")}
        )
        files = {
            inner: file.read_bytes()
            for inner, file in paths.items()
            if file.is_file() and (include_hidden_files == "true" or "/." not in f"/{inner}")
        }
        if files:
            self.uploaded[name] = files
            self.github.add_artifact(name, files, self.run_id, self.branch)
