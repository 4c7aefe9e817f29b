"""Makes the new side: its torch, with the old side's packages moved only as far as they must."""

from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix.build.index_pages import release_files
from torch_matrix.catalog.companions import is_mismatch, release_for, torch_wanted
from torch_matrix.errors import BuildError, InputError
from torch_matrix.install.graph import PackageGraph, is_part_of_torch
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment, Layer, Packages
from torch_matrix.plan.expand import environment_for
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.search.init.choice import Choice, Want
from torch_matrix.search.init.pins import Resolved, Resolver
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.upgrade.dependencies import first_that
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.versions import minor, numbers, release
from torch_matrix.uv import Sources, Uv, is_out_of_reach
from torch_matrix.workspace import Workspace

#: These install packages, and say nothing of what a program needs.
_INSTALLERS = ("pip", "wheel", "uv")


class NoTorchError(BuildError):
    """The new torch itself could not be installed."""


@dataclass(frozen=True)
class NewSide:
    env: Environment
    notes: list[str]


def releases_for(workspace: Workspace, env: Environment) -> Releases:
    settings, machine = workspace.settings, workspace.catalog.machine
    return Releases(lambda name: release_files(name, env, settings), machine)


def new_side(workspace: Workspace, old: Environment, build: Build, python: str) -> NewSide:
    """Return an environment that runs as the old one does, with another torch and Python."""
    cuda = "" if build.default else build.cuda
    made = environment_for(build.torch, old.backend, workspace.catalog, cuda=cuda, python=python)
    if made.missing:
        raise InputError(made.missing)
    own = old.packages
    base = replace(
        old,
        name=made.name,
        base=made.base,
        packages=Packages(links=own.links, indexes=own.indexes, apt=own.apt),
        layers=(),
        install=None,
        from_file=None,
    )
    try:
        with_torch = installed_in(workspace, base)
    except BuildError as error:
        raise NoTorchError(error.message, error.remedy, log=error.log) from None
    have = {name: package.version for name, package in with_torch.packages.items()}
    graph, backend = installed_in(workspace, old), workspace.hosts[0].backends[old.backend]
    releases = releases_for(workspace, base)
    urls = {
        want.name: want for want in (Want(text, "") for text in own.requirements if "@" in text)
    }
    wants, notes = _wants(graph, backend.project_of(old), build, minor(python), releases, urls)
    wants = [_within(want, with_torch.needs("torch"), minor(python), releases) for want in wants]
    resolver = Resolver(
        Uv(workspace.settings, Cancel()),
        backend.resolves_for(base, Cancel()),
        Sources(own.links, own.indexes),
        releases,
        build,
        {name: version for name, version in have.items() if is_part_of_torch(name)},
    )
    workspace.progress.building(base.name, "choosing versions")
    resolved = resolve_nearest(resolver, Choice(build.torch, minor(python), wants=tuple(wants)))
    notes += [f"Left out {name}: {why}." for name, why in resolved.choice.left_out]
    pins = [p for n, p in resolved.pins.items() if n != "torch" and p != f"{n}=={have.get(n)}"]
    env = replace(base, install=old.install)
    if pins or own.urls:
        env = env.with_layer(env.name, Layer((*pins, *own.urls), is_exact=True))
    if old.is_from_image:
        notes.append(f"The new side has the packages of {old.name}, and not its other files.")
    try:
        installed_in(workspace, env)
    except BuildError as error:
        remedy = "Write an environment for the new side, and name both: matrix upgrade A B."
        raise BuildError(error.message, remedy, log=error.log) from None
    return NewSide(env, notes)


def resolve_nearest(resolver: Resolver, choice: Choice) -> Resolved:
    """Resolve, and bring each pin that a conflict has freed as near to its release as fits."""
    resolved = resolver.resolve(choice)
    for want in choice.wants:
        freed, wanted = resolved.choice.want(want.name), want.requirement.partition("==")[2]
        if freed and not freed.is_bounded and wanted and resolved.version(want.name):
            resolved = _brought_back(resolver, resolved, want.name, wanted.removesuffix(".*"))
    return resolved


def _brought_back(resolver: Resolver, resolved: Resolved, name: str, wanted: str) -> Resolved:
    """Pin a package to the first release from `wanted` on that fits, with no other pin moved."""
    wants = tuple(replace(want, is_firm=True) for want in resolved.choice.wants)
    firm, newest = replace(resolved.choice, wants=wants), resolved.version(name)
    fitting = {newest: replace(resolved, choice=firm.pinning(name, newest, "", is_firm=True))}

    def fits(version: str) -> bool:
        try:
            if version not in fitting:
                fitting[version] = resolver.resolve(firm.pinning(name, version, "", is_firm=True))
        except BuildError as error:
            if is_out_of_reach(error):
                raise
            return False
        return fitting[version].choice.left_out == firm.left_out

    between = resolver.releases.usable(name, firm.python, f">={wanted},<{newest}")
    between = [one for one in between if one.has_wheel] or between
    return fitting[first_that(fits, [*(str(one.version) for one in between), newest])]


def _within(want: Want, needs: list[Requirement], python: str, releases: Releases) -> Want:
    """Move a pin that the new torch refuses to the first release that it takes."""
    version = want.requirement.partition("==")[2]
    for need in needs:
        if need.name == want.name and version[-1:].isdigit() and version not in need.specifier:
            fitting = releases.usable(want.name, python, f"{need.specifier},>{version}")
            return want.with_versions(f"=={fitting[0].version}") if fitting else want
    return want


def _wants(
    graph: PackageGraph,
    project: str | None,
    build: Build,
    python: str,
    releases: Releases,
    urls: dict[str, Want],
) -> tuple[list[Want], list[str]]:
    """Pin each package to its old release. One that is tied to a torch gets that for the new."""
    wants, notes = [], []
    names = [
        n for n in graph.packages if not is_part_of_torch(n) and n not in (*_INSTALLERS, project)
    ]
    # What only torch requires is torch's to choose.
    of_torch = {n for n in graph.reachable(["torch"]) if n != "numpy"}
    names = [n for n in names if n not in of_torch or set(graph.dependents(n)) - of_torch]
    releases.fetch(names)
    for name in names:
        package = graph.packages[name]
        version = release(package.version) if package.has_valid_version else ""
        if name in urls:
            wants.append(urls[name])
        elif not version or not releases.matching(name, python, SpecifierSet(f"=={version}")):
            # A package of that name on the index may be anybody's.
            notes.append(f"Left out {name}: no index has its release {package.version}.")
        elif is_mismatch(torch_wanted(name, package.version), build.torch):
            fitting = release_for(name, build.torch)
            series = ".*" * (len(numbers(fitting)) < 3)
            wants.append(Want(f"{name}=={fitting}{series}" if fitting else name, ""))
        else:
            wants.append(Want(f"{name}=={version}", "the old side"))
    return [*wants, *(Want(name, "") for name in COMPANIONS if name in graph.packages)], notes
