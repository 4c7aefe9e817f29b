"""Looks up which builds fit the stated facts, and whether they suit the GPU and driver."""

from dataclasses import dataclass, replace

from packaging.version import Version

from runner.catalog import Catalog, Judgement, judge, parse_arch, sm_name, split_arch_list
from runner.catalog.cuda_names import variant_of
from runner.catalog.rules import driver_reaches
from runner.diagnose.facts import Facts, Trust, same_release
from runner.model.build import Build
from runner.util.versions import numbers

#: These run NVIDIA's own ARM builds, which the catalogue does not describe.
_JETSONS = ("sm_53", "sm_62", "sm_72", "sm_87")


@dataclass(frozen=True)
class ReportedSetup:
    """Holds the reporter's GPU and driver, and the builds that fit the report."""

    catalog: Catalog
    torch: Version | None
    #: Compute capability such as `8.6`, or "".
    arch: str
    #: The stated driver, else the oldest one that shows the stated CUDA, else "".
    driver: str
    #: Every build that fits the facts, the likeliest first.
    builds: tuple[Build, ...]

    @property
    def build(self) -> Build | None:
        return self.builds[0] if self.builds else None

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


def infer_setup(facts: Facts, catalog: Catalog) -> ReportedSetup:
    torch = facts.value("torch")
    shown = facts.value("driver_cuda")
    toolkit = catalog.find_toolkit(shown) if numbers(shown) else None
    # With a compatibility package, an old driver shows a newer CUDA and can run it.
    driver = facts.value("driver")
    if toolkit and numbers(driver)[:1] < numbers(toolkit.driver)[:1]:
        driver = toolkit.driver
    foreign = facts.get("rocm") or facts.value("gpu_arch") in _JETSONS
    return ReportedSetup(
        catalog=catalog,
        torch=Version(torch) if torch else None,
        arch=parse_arch(facts.value("gpu_arch")) or "",
        driver=driver,
        builds=() if foreign else tuple(_fitting_builds(facts, catalog)),
    )


def implied_facts(facts: Facts, setup: ReportedSetup) -> dict[str, str]:
    """Return what all fitting builds agree on, where the report is silent."""
    if facts.get("mac"):
        return {}  # the catalogue's CPU builds only stand in for those of a Mac
    implied = {}
    for name in ("cuda", "cudnn"):
        values = {getattr(build, name) if build.known else "" for build in setup.builds}
        if len(values) == 1 and (value := values.pop()) and not facts.get(name):
            implied[name] = value
    if setup.build and setup.build.known:
        implied["likeliest_build"] = setup.build.label
    return implied


def _fitting_builds(facts: Facts, catalog: Catalog) -> list[Build]:
    torch, cuda = facts.value("torch"), facts.value("cuda")
    builds = [b for b in catalog.all_builds if torch and same_release(b.torch, torch)]
    if facts.get("mac") and not cuda:
        builds = [build for build in builds if build.cuda == "cpu"]
    elif cuda:
        builds = [build for build in builds if build.cuda == cuda]
    else:
        builds = _narrow([build for build in builds if build.cuda != "cpu"], facts)
    if tagged := facts.get("torch"):
        wheel = f"{torch}+c" in tagged.line.lower
        builds = [build for build in builds if build.source == "wheel" or not wheel]
    if not builds:
        oldest = catalog.releases()[0]
        if not cuda and torch and Version(torch) < Version(oldest):
            # No build of an earlier release has a later CUDA.
            cuda = [build for build in catalog.all_builds if build.torch == oldest][-1].cuda
        if cuda or facts.get("arch_list"):
            builds = [Build(torch, variant_of(facts.value("cuda")), cuda=cuda, known=False)]
    if names := facts.value("arch_list").split():
        builds = _with_stated_code(builds, names, facts)

    usual = {build.cuda for build in builds if build.default}
    # A conda path alone says little, since pip installs there too. But where the default wheel
    # does not fit, any other wheel would have shown its +cu suffix.
    installer = facts.get("installer")
    conda = (
        installer and installer.value == "conda" and (installer.trust > Trust.TAGGED or not usual)
    )
    source = "conda" if conda else "wheel"
    builds.reverse()  # of the patches of "1.12", the newest
    return sorted(
        builds,
        key=lambda b: (
            b.source != source,
            b.channel != facts.value("channel"),
            b.cuda not in usual,
        ),
    )


def _narrow(builds: list[Build], facts: Facts) -> list[Build]:
    """Keep the builds that match what torchvision was built for: the two are built together."""
    if sass := split_arch_list(facts.value("torchvision_arch_list").split())[0]:
        newest = numbers(sass[-1])[0]
        builds = [b for b in builds if b.sass and numbers(b.sass[-1])[0] == newest] or builds
    return [b for b in builds if b.cuda == facts.value("torchvision_cuda")] or builds


def _with_stated_code(builds: list[Build], names: list[str], facts: Facts) -> list[Build]:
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
