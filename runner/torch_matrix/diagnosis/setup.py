"""Looks up which builds fit the stated facts, and whether they suit the GPU and driver."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from packaging.version import Version

from torch_matrix.catalog import Catalog, Judgement, judge, parse_arch, sm_name, split_arch_list
from torch_matrix.catalog.cuda_names import variant_of
from torch_matrix.catalog.rules import (
    driver_reaches,
    is_newer_than_toolkit,
    sass_serves,
    smallest_change,
)
from torch_matrix.diagnosis.facts import ReportedFacts, Trust, same_release
from torch_matrix.diagnosis.hypotheses import Advice
from torch_matrix.model.build import Build
from torch_matrix.model.platform import ARM
from torch_matrix.util.versions import minor, numbers


@dataclass(frozen=True)
class ReportedSetup:
    """Holds the reporter's platform, GPU and driver, and the builds that fit the report."""

    facts: ReportedFacts
    catalog: Catalog
    #: Compute capability such as `8.6`, or "".
    arch: str
    #: The stated driver, else the oldest one that shows the stated CUDA, else "".
    driver: str
    #: Every build that fits the facts, the likeliest first.
    builds: tuple[Build, ...] = ()

    def is_on(self, platform: str) -> bool:
        """Return whether the report comes from one of the platforms of platforms.yaml."""
        return self.facts.value("os") == platform or self.facts.get(platform) is not None

    def advice(self, advice: Advice) -> str:
        """Join the steps of a remedy that apply to this set-up."""
        steps = [advice] if isinstance(advice, str) else advice
        return " ".join(
            step if isinstance(step, str) else step["say"]
            for step in steps
            if isinstance(step, str) or self._applies(step)
        )

    def _applies(self, step: Mapping[str, str]) -> bool:
        """Test a step's `if` and `unless`. Each lists facts or platforms, or `fact=value`."""

        def any_holds(conditions: str) -> bool:
            pairs = (condition.partition("=") for condition in conditions.split())
            return any(self.facts.value(n) == v if v else self.is_on(n) for n, _, v in pairs)

        return ("if" not in step or any_holds(step["if"])) and not any_holds(step.get("unless", ""))

    @property
    def is_foreign(self) -> bool:
        """Return whether the catalogue describes none of this platform's builds."""
        return self.is_on("amd") or self.is_on("jetson") or self.is_on("mac")

    @property
    def may_be_cpu(self) -> bool:
        """Return whether no CUDA is stated, and a plain `pip install torch` brings none."""
        torch, cuda = self.facts.value("torch"), self.facts.get("cuda")
        if self.is_on("jetson"):  # A CUDA in prose is JetPack's.
            return not cuda or cuda.trust <= Trust.WRITTEN
        wheels = self.catalog.builds(torch or "0")
        is_cpu = any(b.default and b.cuda == "cpu" for b in wheels) if torch else self.is_on("arm")
        return not self.facts.lines("cuda", "rocm") and (is_cpu or self.is_on("windows"))

    @property
    def has_code(self) -> bool:
        """Return whether every build that fits the report has machine code for the GPU."""
        return {*map(self._is_native, self.builds)} == {True} or bool(self.runs_older_code)

    def _is_native(self, build: Build) -> bool:
        return judge(build, self.arch, catalog=self.catalog).verdict == "native"

    @property
    def runs_older_code(self) -> str:
        """Return the earlier architecture whose code in torch serves the GPU, if there is one."""
        stated = split_arch_list(self.facts.value("arch_list").split())[0]
        if newest := self.facts.value("newest_arch"):
            stated = (newest,)
        lists = [stated] if stated else [build.sass for build in self.builds]
        serving = [[c for c in codes if self.arch and sass_serves(c, self.arch)] for codes in lists]
        if not serving or not all(serving) or self.arch in serving[0]:
            return ""
        return serving[0][-1]

    @property
    def build(self) -> Build | None:
        return self.builds[0] if self.builds else None

    @property
    def build_that_did_not_run(self) -> Build | None:
        """Return the stated build, if it has code for the GPU that the running torch lacks."""
        build = self.build
        if not build or not build.known or not self.lacks_code(build):
            return None
        stated = self.catalog.find_build(build.torch, build.cuda, build.source, build.channel)
        return stated if stated and self._is_native(stated) else None

    def lacks_code(self, build: Build) -> Judgement | None:
        """Return why a build has no machine code for the GPU; None if it has, or nobody knows."""
        if not self.arch:
            return None
        judgement = judge(build, self.arch, catalog=self.catalog)
        if judgement.verdict in ("unsupported", "jit"):
            return judgement
        if judgement.verdict != "unknown" or not numbers(build.cuda):
            return None
        oldest = self.catalog.toolkits[0]
        toolkit = self.catalog.find_toolkit(build.cuda)
        if numbers(build.cuda) < numbers(oldest.cuda):
            toolkit = oldest
        if toolkit and toolkit.max_arch and numbers(self.arch)[0] > numbers(toolkit.max_arch)[0]:
            reason = f"CUDA {build.cuda} is older than {sm_name(self.arch)} and has no code for it."
            return Judgement("unsupported", reason)
        return None

    def driver_needed(self, build: Build) -> str:
        """Return the driver that a build needs if the reporter's is older, and "" otherwise."""
        toolkit = self.catalog.find_toolkit(build.cuda) if numbers(build.cuda) else None
        if toolkit and self.driver and not driver_reaches(self.driver, toolkit.least_driver):
            return toolkit.least_driver
        return ""

    def better_build(self, compiles: bool = False) -> Build | None:
        """Return the nearest build that suits the GPU and the driver, as far as they are known."""
        build = self.build if self.build and self.build.torch else self.build_with_same_code
        if self.is_foreign:
            return None
        if build and self.arch:
            catalog = self.catalog
            if self._predates_gpu(build) and (compiles or self._is_native(build)):
                # Its machine code may serve, but it cannot compile kernels for the GPU.
                knowing = [b for b in catalog.all_builds if not self._predates_gpu(b)]
                catalog = Catalog(knowing, catalog.toolkits, catalog.cudnns, catalog.gpus)
                build = replace(build, sass=(), ptx=())
            other = smallest_change(catalog, build, self.arch, self.driver)
            return other if other != self.build else None
        builds = [b for b in self.catalog.all_builds if numbers(b.cuda) and not b.channel]
        if self.arch:
            builds = [b for b in builds if self._is_native(b)]
        elif build and (build.cuda == "cpu" or self.driver_needed(build)):
            builds = [b for b in builds if b.torch == build.torch]
        elif build or not self.driver:
            return None
        builds.sort(key=lambda b: (numbers(b.torch), b.default, numbers(b.cuda)), reverse=True)
        return next((build for build in builds if not self.driver_needed(build)), None)

    @property
    def first_cuda_for_gpu(self) -> str:
        """Return the first CUDA that compiles for the GPU; "" if it is older than the catalogue."""
        toolkits = [row for row in self.catalog.toolkits if row.max_arch]
        knowing = [row for row in toolkits if not is_newer_than_toolkit(self.arch, row)]
        return knowing[0].cuda if 0 < len(knowing) < len(toolkits) else ""

    def _predates_gpu(self, build: Build) -> bool:
        return is_newer_than_toolkit(self.arch, self.catalog.find_toolkit(build.cuda))

    @property
    def build_with_same_code(self) -> Build | None:
        """Return the newest build with the architectures that the report lists for its torch."""
        sass = self.build.sass if self.build else ()
        return next((b for b in self.catalog.all_builds[::-1] if sass and b.sass == sass), None)

    def next_series(self, torch: str) -> str:
        """Return the newest release of the series after this one, or ""."""
        later = [r for r in self.catalog.releases() if numbers(r)[:2] > numbers(torch)[:2]]
        return self.catalog.resolve_release(minor(later[0])) if later else ""

    def closest_build(self, torch: str) -> Build | None:
        """Return the build of a release or series that differs least from the reporter's."""
        like, release = self.build or Build(""), self.catalog.resolve_release(torch)
        return min(
            (build for build in self.catalog.all_builds if build.torch == release),
            key=lambda build: (
                (build.cuda == "cpu") != (like.cuda == "cpu"),
                bool(self.lacks_code(build) or self.driver_needed(build)),
                build.source != like.source,
                numbers(build.cuda)[:1] != numbers(like.cuda)[:1],
                build.cuda != like.cuda and not like.default,
                not build.default,
            ),
            default=None,
        )


def infer_setup(facts: ReportedFacts, catalog: Catalog) -> ReportedSetup:
    catalog = catalog.for_machine(ARM) if facts.get("arm") else catalog
    shown = facts.value("driver_cuda")
    toolkit = catalog.find_toolkit(shown) if numbers(shown) else None
    # With a compatibility package, an old driver shows a newer CUDA and can run it.
    driver = facts.value("driver")
    if toolkit and numbers(driver)[:1] < numbers(toolkit.driver)[:1]:
        driver = toolkit.driver
    setup = ReportedSetup(facts, catalog, parse_arch(facts.value("gpu_arch")) or "", driver)
    return setup if setup.is_foreign else replace(setup, builds=(*_fitting_builds(facts, catalog),))


def implied_facts(setup: ReportedSetup) -> dict[str, str]:
    """Return what all fitting builds agree on, where the report is silent."""
    implied: dict[str, str] = {}
    if setup.build_that_did_not_run:
        return implied
    for name in ("cuda", "cudnn"):
        values = {getattr(build, name) if build.known else "" for build in setup.builds}
        if len(values) == 1 and (value := values.pop()) and not setup.facts.get(name):
            implied[name] = value
    if setup.build and setup.build.known:
        implied["likeliest_build"] = setup.build.label
    return implied


def _fitting_builds(facts: ReportedFacts, catalog: Catalog) -> list[Build]:
    torch, cuda = facts.value("torch"), facts.value("cuda")
    if (
        facts.get("arch_list")
        and cuda
        and facts.all("cuda")[0].trust <= Trust.WRITTEN
        and not torch
    ):
        cuda = ""  # Beside torch's own list, it may as well be the CUDA that the reporter wants.
    builds = [b for b in catalog.all_builds if torch and same_release(b.torch, torch)]
    if cuda:
        builds = [build for build in builds if build.cuda == cuda]
    else:
        builds = _narrow([build for build in builds if build.cuda != "cpu"], facts)
    if tagged := facts.get("torch"):
        wheel = f"{torch}+c" in tagged.line.lower
        builds = [build for build in builds if build.source == "wheel" or not wheel]
    if not builds:
        variant, oldest = variant_of(cuda), catalog.releases()[0]
        if not cuda and torch and Version(torch) < Version(oldest):
            # No build of an earlier release has a later CUDA.
            cuda = [build for build in catalog.all_builds if build.torch == oldest][-1].cuda
        if cuda or facts.get("arch_list"):
            builds = [Build(torch, variant, cuda=cuda, known=False)]
    if newest := facts.value("newest_arch"):
        builds = [build for build in builds if build.sass[-1:] == (newest,)] or builds
    if names := facts.value("arch_list").split():
        builds = _with_stated_code(builds, names, facts)

    usual = {build.cuda for build in builds if build.default}
    # A conda path alone says little, since pip installs there too. But where the default wheel
    # does not fit, any other wheel would have shown its +cu suffix.
    installer = facts.get("installer")
    counts = installer and (installer.trust > Trust.TAGGED or not usual)
    source = "conda" if counts and facts.value("installer") == "conda" else "wheel"
    builds.reverse()  # of the patches of "1.12", the newest
    named = facts.value("channel")
    builds.sort(key=lambda b: (b.source != source, b.channel != named, b.cuda not in usual))
    return builds


def _narrow(builds: list[Build], facts: ReportedFacts) -> list[Build]:
    """Keep the builds that match what torchvision was built for: the two are built together."""
    if sass := split_arch_list(facts.value("torchvision_arch_list").split())[0]:
        newest = numbers(sass[-1])[0]
        builds = [b for b in builds if b.sass and numbers(b.sass[-1])[0] == newest] or builds
    return [b for b in builds if b.cuda == facts.value("torchvision_cuda")] or builds


def _with_stated_code(builds: list[Build], names: list[str], facts: ReportedFacts) -> list[Build]:
    """Return the builds with the report's architectures in place of the catalogue's."""
    sass, ptx = split_arch_list(names)
    if alike := [build for build in builds if build.sass == sass]:
        return alike
    # Pastes cut long lines short. Only torch's own warning vouches for the end of its list.
    if not any("capabilities" in line.lower for line in facts.lines("arch_list")):
        longer = [build for build in builds if build.sass[: len(sass)] == sass]
        if longer or not any(build.known for build in builds):
            return longer or builds
    return [replace(build, sass=sass, ptx=ptx or build.ptx) for build in builds]
