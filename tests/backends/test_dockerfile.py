import re
import shlex
from dataclasses import replace

import pytest

from tests.support.planning import expanded
from torch_matrix import catalog
from torch_matrix.build.context import template_files
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.build.recipe import recipe_for
from torch_matrix.errors import InputError
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import Settings, load_settings


def rendered(folder, text, settings=None):
    [env] = expanded(folder, text).environments
    return render_dockerfile(env, settings or Settings(folder))


def test_an_old_build(tmp_path):
    text = "matrix: {torch: 1.7.1, cuda: 10.1, python: 3.6}\npackages: torchvision"
    assert rendered(tmp_path, text) == EXPECTED


EXPECTED = """\
# torch 1.7.1+cu101, Python 3.6
FROM debian:bookworm-slim AS interpreter
LABEL torch-matrix=1
COPY micromamba ca.pem /opt/tools/bin/
ENV PATH=$PATH:/opt/tools/bin:/opt/tools/uv/bin
ARG MAMBA_SSL_VERIFY=/opt/tools/bin/ca.pem
ARG MAMBA_ROOT_PREFIX=/tmp/mamba
RUN micromamba create -y -p /opt/tools/uv -c conda-forge uv && rm -r /tmp/mamba
# OpenCV's libraries, and OpenMP. If apt cannot get them, the build goes on and each run says so.
RUN (apt-get -o Acquire::http::Timeout=20 -o Acquire::Retries=1 update \\
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends LIBRARIES \\
 || echo LIBRARIES >>/opt/tools/not-installed) \\
 && rm -rf /var/lib/apt/lists/*
RUN micromamba create -y -p /opt/env -c conda-forge python=3.6 pip \\
 && rm -r /tmp/mamba
ENV PATH=/opt/env/bin:$PATH UV_PYTHON=/opt/env/bin/python LANG=C.UTF-8

FROM interpreter
ARG SSL_CERT_FILE=/opt/tools/bin/ca.pem
ARG UV_NO_CACHE=1
ARG UV_INDEX
ARG UV_FIND_LINKS="https://download.pytorch.org/whl/torch_stable.html"
COPY exec_stack.py /opt/tools/
RUN uv pip install torch==1.7.1+cu101 'numpy<2' 'setuptools<70' \\
 && python /opt/tools/exec_stack.py && python -c 'import torch'
RUN printf '%s\\n' torchaudio==0.7.2 | uv pip install --no-progress -c - \
torch==1.7.1+cu101 'numpy<2' 'setuptools<70' torchvision==0.8.2+cu101 \\
 && python -c 'import torch'
""".replace("LIBRARIES", "libgl1 libglib2.0-0 libgomp1 libsm6 libxcb1 libxext6 libxrender1")


def test_every_official_build_renders_short_and_for_both_builders(tmp_path):
    rows = catalog.load()
    count = 0
    for release in rows.releases():
        for build in rows.builds(release):
            env = environment_for(release, "docker", rows, cuda=build.cuda)
            text = render_dockerfile(env, Settings(tmp_path))
            assert f"torch=={release}" in text
            assert len(text.splitlines()) < 45
            assert "--mount" not in text
            count += 1
    assert count > 180


def test_conda_builds_name_their_channel(tmp_path):
    text = rendered(tmp_path, "matrix: {torch: 1.8.2, cuda: 10.2, channel: pytorch-lts}")
    assert "-c pytorch-lts -c conda-forge" in text
    assert "cudatoolkit=10.2" in text
    assert "uv pip install" not in text


def test_credentials_stay_out(tmp_path):
    url = "https://me:hunter2hunter2@mirror.test"
    names = "PIP_INDEX_URL PIP_EXTRA_INDEX_URL MATRIX_TORCH_INDEX MATRIX_CONDA_MIRROR HTTPS_PROXY"
    settings = load_settings(dict.fromkeys(names.split(), url))
    text = rendered(tmp_path, "matrix: {torch: 2.1, cuda: 11.8}", settings)
    assert "https://mirror.test/cu118/torch/" in text
    assert "hunter2" not in text + repr(settings)


def test_a_package_is_one_word_to_the_shell(tmp_path):
    (tmp_path / "r.txt").write_text('six; os_name != "$(id) \' && id"\n')
    text = rendered(tmp_path, "matrix: {torch: 2.5, requirements: r.txt}")
    words = shlex.split(re.findall(r"(?m)^RUN .*(uv pip install .*) \\$", text)[-1])
    assert words[-1] == 'six; os_name != "$(id) \' && id"'


def test_the_users_numpy_wins_over_torchs_bound(tmp_path):
    [env] = expanded(tmp_path, "matrix: {torch: 2.1, packages: numpy>=2}").environments
    assert recipe_for(env, Settings(tmp_path)).later[0].requirements == (
        "torch==2.1.2",
        "setuptools<70",
        "numpy>=2",
    )


def test_a_template_of_the_users(tmp_path):
    (tmp_path / "extra.conf").write_text("")
    (tmp_path / "mine.j2").write_text(
        '{% extends "torch.Dockerfile.j2" %}{% block after_packages %}\n'
        "COPY extra.conf /etc/{{ torch }}\n{% endblock %}"
    )
    [env] = expanded(tmp_path, "matrix: {torch: 1.7.1}\ntemplate: mine.j2").environments
    text = render_dockerfile(env, Settings(tmp_path))
    assert text.endswith("COPY extra.conf /etc/1.7.1\n")
    assert list(template_files(env, text)) == ["extra.conf"]
    (tmp_path / "bad.j2").write_text("FROM x\n{% if %}")
    with pytest.raises(InputError, match=r"bad\.j2:2: "):
        render_dockerfile(replace(env, template=tmp_path / "bad.j2"), Settings(tmp_path))


@pytest.mark.parametrize(
    "url",
    [
        "http://bob:S3c'retpw99@mirror.test/simple",
        "http://bob:S3c%2Fretpw99@mirror.test/simple",
        "http://mirror.test/simple?token=S3cretpw99",
        "http://mirror.test/t/S3cretpw99/simple",
    ],
)
def test_credentials_of_every_form_stay_out(tmp_path, url):
    names = "UV_DEFAULT_INDEX UV_INDEX MATRIX_TORCH_INDEX MATRIX_CONDA_MIRROR"
    settings = load_settings(dict.fromkeys(names.split(), url))
    text = rendered(tmp_path, "matrix: {torch: 2.1, cuda: 11.8}", settings)
    assert 'ARG UV_DEFAULT_INDEX="http://mirror.test/simple"' in text
    assert "retpw99" not in text


def copied(folder, lines):
    """The files that a template takes along, with these lines from its third on."""
    (folder / "t/conf").mkdir(parents=True)
    for name in ("a.txt", "b..txt", "my file.txt", "conf/c"):
        (folder / "t" / name).write_text("")
    (folder / "t/D.j2").write_text(
        '{% extends "torch.Dockerfile.j2" %}\n{% block after_packages %}\n'
        + lines
        + "\n{% endblock %}"
    )
    [env] = expanded(folder, "matrix: {torch: 2.1}\ntemplate: t/D.j2").environments
    return sorted(template_files(env, render_dockerfile(env, Settings(folder))))


@pytest.mark.parametrize(
    ("lines", "files"),
    [
        ("COPY a.txt \\\n  # why\n\n  b..txt \\ \n  /opt/", ["a.txt", "b..txt"]),
        ('COPY --chown=1:1 ["my file.txt", "/opt/"]', ["my file.txt"]),
        ("add /a.txt ./conf/ /opt/", ["a.txt", "conf/c"]),
        ("COPY a.* optional* /opt/", ["a.txt"]),
        ("ARG END=.txt\nCOPY a${END} /opt/", ["a.txt"]),
        ("COPY a.txt .\nRUN ls conf . *", ["a.txt"]),
        ("RUN echo `date`\nCOPY conf/* /opt/", ["conf/c"]),
        ("COPY ../matrix.yaml gone.txt /opt/", []),
        ("COPY --chown=1 --from=interpreter /x /x\nADD https://h.test/x /x", []),
        ("RUN echo \\\n  copy this there", []),
        ("COPY <<END /x\ncopy this there\nEND\nCOPY a.txt /", ["a.txt"]),
        ("RUN echo {% raw %}${#PATH}{% endraw %}", []),
    ],
)
def test_what_a_template_copies(tmp_path, lines, files):
    assert copied(tmp_path, lines) == files


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("RUN {{ 1/0 }}", ":3: ZeroDivisionError"),
        ('RUN {{ torch.index("z") }}', ":3: ValueError"),
        ("RUN {{ nothing }}", ":3: UndefinedError"),
        ("RUN echo ${#PATH}", ":3: ${# opens a Jinja comment"),
        ("RUN echo ${#PATH}\nRUN true {# why #}", ":3: ${# opens a Jinja comment"),
        ("{# never closed", ":3: Missing end of comment"),
    ],
)
def test_a_templates_mistake_names_the_file(tmp_path, lines, message):
    with pytest.raises(InputError, match=re.escape(f"t/D.j2{message}")):
        copied(tmp_path, lines)


@pytest.mark.parametrize("source", [".", "*", "$ANYTHING"])
def test_a_whole_folder_goes_without_what_is_ignored_or_generated(tmp_path, source):
    left_out = [
        ".git/HEAD",
        ".venv/pyvenv.cfg",
        "out/run.json",
        "out/logs/a",
        "data/big",
        "keys/a.key",
    ]
    for name in [*left_out, "data/labels"]:
        (tmp_path / "t" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "t" / name).touch()
    (tmp_path / "t/loop").symlink_to(".")
    (tmp_path / "t/.dockerignore").write_text("# why\ndata\n!data/labels\n**/*.key\n\n*.txt\n")
    files = copied(tmp_path, f"COPY {source} /src")
    assert files == [".dockerignore", "D.j2", "conf/c", "data/labels"]


def test_too_much_to_copy_is_refused_and_data_that_is_not_copied_is_no_matter(tmp_path):
    for name in ("some", "all"):
        (tmp_path / name / "t").mkdir(parents=True)
        with (tmp_path / name / "t/data.bin").open("wb") as sparse:
            sparse.truncate(3 << 30)
    assert copied(tmp_path / "some", "COPY a.txt /") == ["a.txt"]
    with pytest.raises(InputError, match=r"among them data\.bin") as refusal:
        copied(tmp_path / "all", "COPY . /")
    assert ".dockerignore" in refusal.value.remedy
