"""Renders an environment's Dockerfile from a template."""

import json
import re
import shlex
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.agent.installing import IMAGES_OWN
from torch_matrix.build import conda
from torch_matrix.build.recipe import prereleases_of, recipe_for
from torch_matrix.errors import InputError
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util import shipped_files
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import numbers, package_name

if TYPE_CHECKING:
    import jinja2

#: Marks every image and container that matrix makes.
LABEL = "torch-matrix"
REPOSITORY = "torch-matrix"


def has_dockerfile(env: Environment) -> bool:
    """Return whether matrix builds an image: a whole one, or a layer on the user's."""
    if not env.kind.is_container or env.missing:
        return False
    if not env.is_users_own or env.installs_torch:
        return True
    return bool(
        env.packages.requirements
        or env.packages.urls
        or env.packages.locked
        or env.packages.apt
        or env.template
    )


def gets_compiler(env: Environment) -> bool:
    """Return whether matrix's own image for an environment has g++: torch 2 compiles as it runs."""
    return not env.is_only_python and (not env.torch or numbers(env.torch) >= (2,))


def _kept_packages(env: Environment) -> list[str]:
    """Return the packages of a user's image that adding others must leave as they are."""
    if env.installs_torch:
        return []
    named = set(map(package_name, (*env.packages.requirements, *env.packages.locked)))
    return ["torch", *(name for name in COMPANIONS if name not in named)]


def render_dockerfile(env: Environment, settings: Settings) -> str:
    """Return the environment's Dockerfile, or "" if there is nothing to build."""
    import jinja2

    if not has_dockerfile(env):
        return ""
    recipe = recipe_for(env, settings)
    title = f"torch {env.build.label}, Python {env.python}" if env.build else ""
    if env.from_file:
        title = f"{'Packages on' if env.dockerfile else 'From'} {json.dumps(env.from_file.name)}"
    elif env.is_from_image:
        title = f"Packages on {env.image}"
    extra = " ".join([*map(without_credentials, settings.extra_indexes), *env.packages.indexes])
    indexes = {
        "UV_INDEX_STRATEGY": "unsafe-first-match" if extra else "",
        "UV_DEFAULT_INDEX": without_credentials(settings.index),
        "UV_FIND_LINKS": ",".join(recipe.links),
    }

    def channel_flags(names: Iterable[str]) -> str:
        urls = (without_credentials(settings.channel(name)) for name in names)
        return shlex.join(word for url in urls for word in ("-c", url))

    shipped = "image.Dockerfile.j2" if env.is_from_image else "torch.Dockerfile.j2"
    templates = _templates(env.template.parent if env.template else None)
    try:
        template = templates.get_template(f"own/{env.template.name}" if env.template else shipped)
        return template.render(
            title=title,
            base_image="$BASE" if env.dockerfile else env.image or settings.base_image,
            dockerfile=bool(env.dockerfile),
            interpreter=env.interpreter,
            torch=env.torch,
            cuda=env.cuda,
            cudnn=env.cudnn,
            python=env.python,
            packages=env.packages.requirements,
            locked=env.packages.locked,
            apt=env.packages.apt,
            needs_git=recipe.needs_git and not env.template,
            needs_tools=bool(recipe.later or env.template),
            needs_compiler=gets_compiler(env),
            is_only_python=env.is_only_python,
            is_old_torch=() < numbers(env.torch) < (2,),
            is_nightly=bool(prereleases_of(env)),
            own_packages_file=IMAGES_OWN,
            kept=_kept_packages(env),
            recipe=recipe,
            label=LABEL,
            any_driver=conda.ANY_DRIVER,
            index_arguments={"UV_INDEX": extra} | {n: text for n, text in indexes.items() if text},
            channel_flags=channel_flags,
        )
    except jinja2.TemplateSyntaxError as error:
        file = error.filename or error.name or env.template
        raise InputError(f"{file}:{error.lineno}: {error.message}") from None
    except InputError as error:
        raise InputError(f"{_template_location(error, env)}{error.message}", error.remedy) from None
    except Exception as error:  # A template's expressions can raise anything.
        if not env.template:
            raise
        raise InputError(
            f"{_template_location(error, env)}{type(error).__name__}: {error}"
        ) from None


def _template_location(error: Exception, env: Environment) -> str:
    """Return `FILE:LINE: ` of the user's template that raised, from Jinja's traceback."""
    if not env.template:
        return ""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if file.suffix != ".py" and file.is_relative_to(env.template.parent):
            return f"{file}:{frame.lineno}: "
    return f"{env.template}: "


def _shell(words: Iterable[str] | str) -> str:
    words = [words] if isinstance(words, str) else list(words)
    if not all(word.isprintable() for word in words):
        raise InputError(f"{words!r} cannot go on one line of a Dockerfile")
    return shlex.join(words)


@cache
def _templates(own: Path | None) -> "jinja2.Environment":
    import jinja2.ext
    import jinja2.sandbox

    class ShellLengths(jinja2.ext.Extension):
        """Rejects the shell's `${#NAME}`, which Jinja would silently read as a comment."""

        def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
            before = ""
            for line, kind, text in self.environment.lex(source, name, filename):
                if kind == "comment_begin" and before.endswith("$"):
                    message = "${# opens a Jinja comment; put it in {% raw %} and {% endraw %}"
                    raise jinja2.TemplateSyntaxError(message, line, name, filename)
                before = text
            return source

    loaders: list[jinja2.BaseLoader] = [jinja2.FileSystemLoader(shipped_files.DOCKERFILES)]
    if own:
        beside = jinja2.FileSystemLoader(own)
        loaders += [jinja2.PrefixLoader({"own": beside}), beside]
    templates = jinja2.sandbox.SandboxedEnvironment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
        extensions=[ShellLengths] if own else [],
    )
    templates.filters["shell"] = _shell
    templates.filters["quoted"] = lambda text: json.dumps(text).replace("$", r"\$")
    templates.tests["sets_user"] = lambda text: bool(re.search(r"(?im)^\s*USER\s", text))
    return templates
