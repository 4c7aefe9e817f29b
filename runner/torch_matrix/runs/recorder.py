"""Turns outcomes into stored results, and finds a cell's stored result by its key."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from torch_matrix import catalog as rules
from torch_matrix.agent.binaries.survey import Library
from torch_matrix.analysis.error_text import signature
from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.build.fingerprint import environment_fingerprint
from torch_matrix.build.pins import added_pins
from torch_matrix.catalog import Catalog
from torch_matrix.catalog.libraries import extensions_in, judge_libraries, with_libraries
from torch_matrix.executors.hosts import Host
from torch_matrix.install.wheel import is_our_wheel
from torch_matrix.model.build import Build
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import (
    MEASURED,
    EnvironmentInfo,
    Result,
    Stack,
    failed_tests,
    status_of,
    test_message,
)
from torch_matrix.plan.case_rules import expectation, failed_tests_not_expected
from torch_matrix.plan.cells import Plan
from torch_matrix.project.commit import commit_of
from torch_matrix.runs.reuse import may_stand, project_digest
from torch_matrix.settings import Settings
from torch_matrix.store.folder import Manifest, cell_name
from torch_matrix.store.writer import Store, now
from torch_matrix.trials.attempt import Outcome, flaky_message, join_runs
from torch_matrix.trials.options import Options
from torch_matrix.trials.redaction import hide_secrets_in
from torch_matrix.util.files import digest
from torch_matrix.util.versions import minor, release, three_parts


class Recorder:
    """Stores the outcomes of cells, and finds the stored results that can be reused."""

    def __init__(
        self, store: Store, settings: Settings, catalog: Catalog, options: Options
    ) -> None:
        self.store, self.settings, self.catalog, self.options = store, settings, catalog, options
        self.describe = cache(self._describe)
        self._project_digest = cache(project_digest)
        self._judge = cache(partial(rules.judge, catalog=catalog))
        self._identities: dict[tuple[Host, Environment], str] = {}
        #: For each environment, a stack that it loaded.
        self._loaded: dict[Environment, Stack] = {}

    def _describe(self, env: Environment) -> EnvironmentInfo:
        dockerfile = render_dockerfile(env, self.settings)
        content = environment_fingerprint(env, self.settings, dockerfile)
        return EnvironmentInfo(
            env.name,
            env.backend,
            content,
            env.settings(),
            dockerfile,
            added_pins(env),
            env.identity,
        )

    def manifest(self, plan: Plan, matrix_file: str, arguments: list[str]) -> Manifest:
        # The table shows a result only beside the files that it ran on.
        current = {self._project_digest(case) for case in plan.cases}
        outdated = {result.inputs for result in self.store.results} - current - {""}
        return Manifest(
            matrix_file,
            {env.name: self.describe(env) for env in plan.environments},
            {
                case.name: (case.digest, [case.label(p) for p in case.combinations()])
                for case in plan.cases
            },
            plan.predicted,
            sorted({cell_name(r) for r in self.store.results if plan.excludes(r)}),
            [f"{plan.shard.number}/{plan.shard.count}"] if plan.shard else [],
            sorted(outdated),
            self.catalog.own_tables,
            arguments,
            [commit] if (commit := commit_of(Path(matrix_file).parent)) else [],
        )

    def key(self, cell: Cell, host: Host | None, detail: str = "") -> str:
        """Return a digest of all that the cell is given on this host."""
        env, case = cell.env, cell.case
        where: object = None
        if host is not None:
            gpus = host.gpus_of(cell.column)
            driver = gpus[0].driver if gpus else ""
            how = self.options.fresh, self.options.has_gpu_column, self.options.artifacts or ()
            where = self._identity(host, env), driver, min(len(gpus), case.most_gpus), how
        what = (
            env.name,
            self.describe(env).digest,
            case.name,
            case.digest,
            case.timeout,
            case.script,
            self._project_digest(case),
        )
        return digest(what, cell.label, cell.params, cell.column.name, where, detail)

    def _identity(self, host: Host, env: Environment) -> str:
        # Asked again while empty: the base image may not have been pulled yet.
        if not self._identities.get((host, env)):
            self._identities[host, env] = host.backends[env.backend].identity(env)
        return self._identities[host, env] + digest(
            () if env.is_users_own else self.settings.indexes
        )

    def reuse(self, cell: Cell, host: Host) -> Result | None:
        """Return the cell's stored result, if it may stand."""
        if self.options.rerun or self.options.reuses_nothing:
            return None
        result = self.store.find(self.key(cell, host))
        if result is None or not may_stand(result, cell, self.options, self.store.resumed_since):
            return None
        if not all((self.store.folder / path).exists() for path in result.artifacts[:1]):
            return None  # A later run's files have replaced them.
        result = self.store.reuse(result)
        if result.stack:
            self._loaded[cell.env] = self.store.stack(result.stack)
        return result

    def record(self, cell: Cell, outcome: Outcome, host: Host | None = None) -> Result:
        """Store an outcome. `host` is None if no host had a part in it."""
        self.store.is_interrupted |= outcome.was_interrupted
        if outcome.stack:
            self._loaded[cell.env] = outcome.stack
        key = self.key(cell, host, "" if host else outcome.message)
        if host is None and (stored := self.store.find(key)):
            return self.store.reuse(stored)
        result = self._result(cell, outcome, key)
        if host is not None:
            hide_secrets_in(outcome.artifacts.values(), cell.redactor)
            files = {cell.redactor(name): file for name, file in outcome.artifacts.items()}
            dropped = tuple(map(cell.redactor, outcome.dropped_files))
            kept = self.store.add_artifacts(result, files)
            result = replace(result, artifacts=kept, dropped_files=dropped)
        return self.store.add(result, cell.redactor(outcome.log), outcome.stack)

    def add_run(self, cell: Cell, earlier: Result, outcome: Outcome) -> Result:
        """Store one more run of a cell. A run that says nothing about the case is dropped."""
        outcome.discard_artifacts()
        if outcome.status not in MEASURED:
            return earlier
        attempts, stack, log = earlier.attempts + outcome.attempts, earlier.stack, ""
        artifacts, series = earlier.artifacts, (earlier.series + outcome.series)[:MAX_RUNS]
        retries = earlier.retries + outcome.retries
        runs = [(earlier.tests, len(earlier.attempts)), (outcome.tests, len(outcome.attempts))]
        if earlier.status == "pass" and outcome.status != "pass":
            earlier, log = self._result(cell, outcome, earlier.key), outcome.log
            earlier = replace(earlier, stack=stack, artifacts=artifacts)
        result = replace(earlier, attempts=attempts, tests=join_runs(runs), series=series)
        result = replace(result, status=status_of(attempts), retries=retries)
        if result.status == "flaky":
            result = replace(result, message=flaky_message(attempts, result.message))
        return self.store.add(self._with_expectation(cell, result), log)

    def add_tests(self, cell: Cell, result: Result) -> Result:
        """Store a result again, now that some of its tests have run once more."""
        return self.store.add(self._with_expectation(cell, result))

    def predict(self, cell: Cell) -> Result:
        """Store a prediction for an absent GPU, from what the environment holds."""
        stack, arch = self._loaded.get(cell.env, {}), cell.column.arch
        # What matrix compiled for this machine, it would compile again beside that GPU.
        fixed = [one for one in extensions_in(stack) if not is_our_wheel(one.origin, self.settings)]
        reason = self._judge_whole(self._build(cell.env, stack), fixed, arch)
        key = self.key(cell, None, reason.reason)
        result = self._result(cell, Outcome("not_run", reason.reason), key)
        if stored := self.store.find(key):
            return self.store.reuse(stored)
        return self.store.add(replace(result, prediction=reason.verdict))

    def _judge_whole(
        self, build: Build, libraries: list[Library], arch: str, driver: str = ""
    ) -> rules.Judgement:
        judged = judge_libraries(libraries, arch, build.cuda) if arch else []
        return with_libraries(self._judge(build, arch, driver), judged, arch)

    def _build(self, env: Environment, stack: Stack) -> Build:
        build = env.build or Build("0", known=False)
        if env.cudnn:
            build = replace(build, cudnn=env.cudnn)
        if "torch" not in stack:
            return Build(build.torch, known=False) if env.is_users_own else build
        cuda = minor(stack.get("cuda", ""))
        if env.is_users_own or cuda != build.cuda:
            variant = rules.variant_of(cuda) if cuda else ""
            build = Build(release(stack["torch"]), variant, cuda=cuda, known=False)
        if "arch_list" in stack:
            sass, ptx = rules.split_arch_list(stack["arch_list"])
            build = replace(build, sass=sass, ptx=ptx, known=True)
        return replace(build, cudnn=stack.get("cudnn", build.cudnn))

    def _result(self, cell: Cell, outcome: Outcome, key: str) -> Result:
        env, column, hide = cell.env, cell.column, cell.redactor
        stack = outcome.stack or (self._loaded.get(env, {}) if env.is_users_own else {})
        build = self._build(env, stack)
        installed = (stack or self._loaded.get(env, {})).get("packages", {})
        prediction = None
        if column.is_gpu and column.present and not env.missing:
            libraries, driver = extensions_in(stack), stack.get("driver", "")
            prediction = self._judge_whole(build, libraries, column.arch, driver).verdict
        result = Result(
            env=env.name,
            torch=stack.get("torch", env.torch),
            backend=env.backend,
            gpu=column.name,
            case=cell.case.name,
            params=cell.case.public(cell.params),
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
            series=outcome.series,
            peak_memory=outcome.peak_memory,
            peak_gpu_memory=outcome.peak_gpu_memory,
            forked=outcome.forked,
            training=outcome.training,
            cuda_on_cpu=outcome.cuda_on_cpu,
            deprecations=outcome.deprecations,
            attempts=outcome.attempts,
            retries=outcome.retries,
            location=outcome.location,
            inputs=self._project_digest(cell.case) if outcome.stack else "",
            tests=outcome.tests,
            packages={name: installed.get(name, v) for name, v in env.package_axes.items()},
            finished=now(),
            env_digest=self.describe(env).digest,
            case_digest=cell.case.digest,
            key=key,
        )
        return self._with_expectation(cell, result)

    def _with_expectation(self, cell: Cell, result: Result) -> Result:
        """Compare a result with its case's `expect`. A test that newly fails leads its message."""
        expected, given = cell.case.file.expect, replace(result, params=cell.params)
        result = replace(result, expectation=expectation(expected, given))
        if not result.expectation or not failed_tests(result.tests):
            return result
        unexpected = failed_tests_not_expected(expected, given)
        known = {t["id"] for t in failed_tests(result.tests)} - {t["id"] for t in unexpected}
        tests = tuple(t | {"expected": "yes"} if t["id"] in known else t for t in result.tests)
        if unexpected and result.status in ("fail", "crash"):
            message = test_message(unexpected[0])
            where = unexpected[0].get("location", "")
            result = replace(result, message=message, signature=signature(message), location=where)
        return replace(result, tests=tests)
