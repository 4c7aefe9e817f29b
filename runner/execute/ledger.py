"""Turns outcomes into stored results, and knows which stored results still hold."""

import os
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache, partial

from runner import catalog as rules
from runner.backends.dockerfile import render_dockerfile
from runner.backends.fingerprint import environment_fingerprint
from runner.catalog import Build, Catalog
from runner.execute.hosts import Host
from runner.execute.options import Options
from runner.execute.outcome import Outcome
from runner.files import digest
from runner.plan.cells import Cell, Plan
from runner.plan.conditions import expectation
from runner.plan.environment import Environment
from runner.redact import Redactor
from runner.settings import Settings
from runner.store.folder import Manifest, cell_name
from runner.store.results import MEASURED, EnvironmentInfo, Result, Stack, case_label
from runner.store.writer import Store
from runner.versions import minor, release, three_parts


class Ledger:
    def __init__(
        self, store: Store, settings: Settings, catalog: Catalog, options: Options
    ) -> None:
        self.store, self.settings, self.catalog, self.options = store, settings, catalog, options
        self.describe = cache(self._describe)
        self._redactor = cache(lambda env: Redactor(env.set_variables))
        self._judge = cache(partial(rules.judge, catalog=catalog))
        self._identities: dict[tuple[Host, Environment], str] = {}
        #: For each environment, a stack that it loaded.
        self._loaded: dict[Environment, Stack] = {}

    def _describe(self, env: Environment) -> EnvironmentInfo:
        dockerfile = render_dockerfile(env, self.settings)
        content = environment_fingerprint(env, self.settings, dockerfile)
        return EnvironmentInfo(env.name, env.backend, content, env.settings(), dockerfile)

    def manifest(self, plan: Plan, matrix_file: str) -> Manifest:
        return Manifest(
            matrix_file,
            {env.name: self.describe(env) for env in plan.environments},
            {
                case.name: (case.digest, [case_label(case.name, p) for p in case.combinations()])
                for case in plan.cases
            },
            plan.predicted,
            sorted({cell_name(r) for r in self.store.results if plan.excludes(r)}),
            [f"{plan.shard.number}/{plan.shard.count}"] if plan.shard else [],
        )

    def key(self, cell: Cell, host: Host | None, detail: str = "") -> str:
        """A digest of everything that could change the cell's outcome on this host."""
        env, case = cell.env, cell.case
        where: object = None
        if host is not None:
            gpus = host.gpus_of(cell.column)
            wanted = max(case.file.needs.gpus, case.file.max_gpus)
            driver = gpus[0].driver if gpus else ""
            where = self._identity(host, env), driver, min(len(gpus), wanted), self.options.fresh
            if env.backend == "local":  # It inherits this machine's variables.
                detail = digest({name: os.environ.get(name) for name in case.variables})
        what = env.name, self.describe(env).digest, case.name, case.digest, case.timeout
        return digest(what, cell.label, cell.params, cell.column.name, where, detail)

    def _identity(self, host: Host, env: Environment) -> str:
        # Asked again while empty: the base image may not have been pulled yet.
        if not self._identities.get((host, env)):
            self._identities[host, env] = host.backends[env.backend].identity(env)
        return self._identities[host, env] + digest(self.settings.indexes * (not env.is_given))

    def reuse(self, cell: Cell, host: Host) -> Result | None:
        result = None if self.options.rerun else self.store.reuse(self.key(cell, host))
        repeats = self.options.repeats(cell.case)
        if result is None or (result.status in MEASURED and len(result.attempts) < repeats):
            return None
        if result.stack:
            self._loaded[cell.env] = self.store.stack(result.stack)
        return result

    def record(self, cell: Cell, outcome: Outcome, host: Host | None = None) -> Result:
        """`host` is None for an outcome that no host had a part in."""
        if outcome.stack:
            self._loaded[cell.env] = outcome.stack
        key = self.key(cell, host, "" if host else outcome.message)
        stored = None if host else self.store.reuse(key)
        hide = self._redactor(cell.env)
        return stored or self.store.add(
            self._result(cell, outcome, key), hide(outcome.log), outcome.stack
        )

    def predict(self, cell: Cell) -> Result:
        """For a GPU that is absent. What the environment itself reported beats the catalogue."""
        reason = self._judge(
            self._build(cell.env, self._loaded.get(cell.env, {})), cell.column.arch
        )
        key = self.key(cell, None, reason.reason)
        result = self._result(cell, Outcome("not_run", reason.reason), key)
        return self.store.reuse(key) or self.store.add(replace(result, prediction=reason.verdict))

    def _build(self, env: Environment, stack: Stack) -> Build:
        build = env.build or Build("0", known=False)
        if env.cudnn:
            build = replace(build, cudnn=env.cudnn)
        if "torch" not in stack:
            return Build(build.torch, known=False) if env.is_given else build
        cuda = minor(stack.get("cuda", ""))
        if env.is_given or cuda != build.cuda:
            variant = rules.variant_of(cuda) if cuda else ""
            build = Build(release(stack["torch"]), variant, cuda=cuda, known=False)
        if "arch_list" in stack:
            sass, ptx = rules.split_arch_list(stack["arch_list"])
            build = replace(build, sass=sass, ptx=ptx, known=True)
        return replace(build, cudnn=stack.get("cudnn", build.cudnn))

    def _result(self, cell: Cell, outcome: Outcome, key: str) -> Result:
        env, column, hide = cell.env, cell.column, self._redactor(cell.env)
        stack = outcome.stack or (self._loaded.get(env, {}) if env.is_given else {})
        build = self._build(env, stack)
        prediction = None
        if column.is_gpu and column.present and not env.missing:
            prediction = self._judge(build, column.arch, stack.get("driver", "")).verdict
        result = Result(
            env=env.name,
            torch=stack.get("torch", env.torch),
            backend=env.backend,
            gpu=column.name,
            case=cell.case.name,
            params=cell.params,
            status=outcome.status,
            message=hide(outcome.message),
            seconds=outcome.seconds,
            cuda=build.cuda or env.cuda,
            cudnn=three_parts(build.cudnn),
            python=stack.get("python", env.python),
            arch=column.arch,
            signature=hide(outcome.signature),
            prediction=prediction,
            values=outcome.values,
            attempts=outcome.attempts,
            finished=datetime.now(timezone.utc).isoformat(timespec="milliseconds"),
            env_digest=self.describe(env).digest,
            case_digest=cell.case.digest,
            key=key,
        )
        return replace(result, expectation=expectation(cell.case.file.expect, result))
