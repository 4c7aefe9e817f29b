"""One budget for the cache: what goes, what stays, and what a run says."""

import os
import signal
import subprocess
import sys
import time

import pytest

import torch_matrix
from tests.support.project import wait_until
from torch_matrix.cache.holds import Hold, hold_for_job, is_held
from torch_matrix.errors import InputError
from torch_matrix.settings import Settings, load_settings

PYTHON = "{}.{}".format(*sys.version_info)
DAY = 24 * 3600


def run(*releases, **options):
    return torch_matrix.run(
        command=options.pop("command", ["python", "-c", "import torch"]),
        torch=list(releases),
        python=PYTHON,
        backend="local",
        gpu="none",
        **options,
    )


def here(cache):
    return sorted(path.name[5:10] for path in cache.glob("environments/torch*/") if path.is_dir())


def disk_used(cache):
    return int(subprocess.check_output(["du", "-sk", cache]).split()[0]) * 1024


def age(cache, days):
    for note in cache.glob("usage/*.used"):
        then = note.stat().st_mtime - days * DAY
        os.utime(note, (then, then))


def test_the_least_recently_used_goes_with_its_wheel(index, cache, monkeypatch):
    monkeypatch.setenv("MATRIX_CACHE_SIZE", "6M")
    for release in ("9.0.0", "9.1.0", "9.0.0", "9.2.0"):
        assert run(release).exit_status == 0
    assert here(cache) == ["9.0.0", "9.2.0"]
    assert len(list(cache.glob("unpacked/*/*.whl"))) == 2 and disk_used(cache) < 6 << 20
    assert index.downloads["torch-9.0.0-py3-none-any.whl"] == 1

    monkeypatch.setenv("MATRIX_CACHE_SIZE", "4M")
    run("9.0.0")
    assert here(cache) == ["9.0.0"]


def test_a_matrix_takes_turns_in_the_room_for_one(index, cache, monkeypatch):
    monkeypatch.setenv("MATRIX_CACHE_SIZE", "3500K")
    run("9.3.0")
    code = (
        f"import glob, torch; assert len(glob.glob('{cache}/unpacked/*/torch*.whl')) == 1\n"
        "assert torch.__version__ != '9.1.0', 'this release'"
    )
    results = run("9.0.0", "9.1.0", "9.2.0", "9.3.0", command=["python", "-c", code])
    assert [cell.status for cell in results.cells] == ["pass", "fail", "pass", "pass"]
    assert "this release" in results.cells[1].message
    assert len(results.cells[1].attempts) > 1  # It was built again for its repeats.


def test_what_another_process_uses_stays_until_that_is_killed(index, cache, project, monkeypatch):
    monkeypatch.setenv("MATRIX_CACHE_SIZE", "3500K")
    flags = "--torch", "9.0.0", "--python", PYTHON, "--backend", "local", "--gpu", "none"
    waits = f"import time; open('{cache}/began', 'w'); time.sleep(120)"
    other = project.start("run", *flags, "--out", "other", "--", "python", "-c", waits)
    try:
        wait_until((cache / "began").exists)
        assert run("9.1.0").exit_status == 0
        assert here(cache) == ["9.0.0"]
        assert "environment" in {item.kind for item in torch_matrix.clean().kept}
        assert here(cache) == ["9.0.0"]
    finally:
        other.send_signal(signal.SIGKILL)
        other.communicate()
    torch_matrix.clean(unused=0)
    assert here(cache) == []


def test_a_build_that_cannot_fit_downloads_and_removes_nothing(index, cache, monkeypatch):
    run("9.0.0")
    index.downloads.clear()
    index.add("huge", "1.0", files={"huge/weight": bytes(9_000_000)})
    monkeypatch.setenv("MATRIX_CACHE_SIZE", "8M")
    results = run("9.1.0", with_=["huge"])
    [cell] = results.cells
    assert (cell.status, results.exit_status) == ("unavailable", 3)
    assert "does not fit" in cell.message and "MATRIX_CACHE_SIZE is 8 MiB" in cell.message
    assert not index.downloads and here(cache) == ["9.0.0"]


def test_clean_lists_and_removes_by_age(index, cache, project):
    run("9.0.0")
    age(cache, 10)
    run("9.1.0")
    (cache / "environments/notes.txt").write_text("the user's")
    listing = torch_matrix.list_cache()
    new, old = (item for item in listing.items if item.kind == "environment")
    assert (new.last_used - old.last_used).days == 10 and 2e6 < old.size < 2.5e6
    assert listing.size == pytest.approx(disk_used(cache), rel=0.1)
    assert f"10 days ago  environment  {old.name}" in project.call("clean", "--list").stdout

    assert old in torch_matrix.clean(unused=7, dry_run=True).removed and len(here(cache)) == 2
    assert f"Removed the environment {old.name}" in project.call("clean", "--unused", 7).stdout
    assert here(cache) == ["9.1.0"] and len(list(cache.glob("unpacked/*/*.whl"))) == 1
    assert not torch_matrix.clean(unused=7).removed
    torch_matrix.clean(unused=0)
    assert here(cache) == [] and (cache / "environments/notes.txt").exists()


def test_a_layer_that_was_removed_is_installed_again(index, cache, project):
    index.add("lib", "1.0")
    run("9.0.0", with_=["lib"])
    index.add("lib", "2.0")
    check = {"command": ["python", "-c", "import lib; assert lib.__version__ == '2.0'"]}
    assert run("9.0.0", with_=["lib"], rerun=True, **check).exit_status == 0
    [layer] = cache.glob("installs/*-site-packages")
    then = time.time() - 10 * DAY
    os.utime(cache / f"usage/installs%2F{layer.name}.used", (then, then))
    assert [item.kind for item in torch_matrix.clean(unused=7).removed] == ["layer"]
    assert run("9.0.0", with_=["lib"], **check).exit_status == 0


def part(settings, name):
    folder = settings.cache("environments") / f"torch{name}-{'0' * 16}"
    folder.mkdir()
    for number in range(3):
        (folder / str(number)).write_text("x")
    return folder


def test_a_kill_during_a_removal_leaves_nothing_that_counts_as_built(cache):
    folder = part(load_settings(), "9.0.0")
    code = (
        "import os, torch_matrix; from torch_matrix import cleaning; real = os.unlink\n"
        "def unlink(name, **where):\n"
        "    real(name, **where)\n"
        "    if name in ('0', '1', '2'): os.kill(os.getpid(), 9)\n"
        "os.unlink = unlink; torch_matrix.clean(unused=0)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert not folder.exists() and len(list(cache.glob("environments/.*/*"))) == 2
    torch_matrix.clean(unused=99)
    assert os.listdir(cache / "environments") == ["CACHEDIR.TAG"]


def test_a_queued_job_a_copied_image_and_a_lent_folder_are_spared(cache, tmp_path):
    settings = load_settings()
    queued = part(settings, "9.0.0")
    hold_for_job([f"environments/{queued.name}"], settings.cache("jobs") / "run/job")
    copied = settings.cache("apptainer") / f"1.7.1-{'0' * 16}-{'1' * 16}.sif"
    copied.write_text("")
    lent = Settings(tmp_path / "other").cache("pythons")
    (lent / "3.8").mkdir()
    (cache / "pythons").symlink_to(lent)
    assert not torch_matrix.clean(unused=0).removed
    torch_matrix.clean()
    assert not queued.exists() and not copied.exists() and (lent / "3.8").exists()


def test_a_part_is_held_until_its_last_user_lets_go(cache):
    settings, name = load_settings(), "installs/a"
    with Hold(settings, cache / name / "file"):
        with Hold(settings, name):
            pass
        assert is_held(name, settings) and not is_held("installs/b", settings)
    with Hold(settings, "installs"):
        assert is_held(name, settings)
    assert not is_held(name, settings)


@pytest.mark.parametrize(
    ("text", "size"), [("", None), ("500M", 500 << 20), ("1.5 GB", 3 << 29), ("2097152", 2 << 20)]
)
def test_sizes(text, size):
    assert load_settings({"MATRIX_CACHE_SIZE": text}).cache_size == size


@pytest.mark.parametrize("text", ["0", "30", "-1G", "lots", "5%", "nan"])
def test_a_budget_that_is_no_size_is_refused(text):
    with pytest.raises(InputError, match="MATRIX_CACHE_SIZE"):
        load_settings({"MATRIX_CACHE_SIZE": text})


@pytest.mark.parametrize("days", [-1, float("nan")])
def test_days_that_are_no_age_are_refused(cache, days):
    with pytest.raises(InputError, match="--unused"):
        torch_matrix.clean(unused=days)


@pytest.mark.real
def test_on_a_small_disk_they_take_turns_or_say_so(index, small_disk, monkeypatch):
    subprocess.run(["mount", "-o", "remount,size=6m", small_disk], check=True)
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(small_disk))
    monkeypatch.delenv("MATRIX_CACHE_SIZE")
    index.add("torch", "9.9.0", files={"torch/weight": bytes(7_000_000)})
    *fitting, huge = run("9.0.0", "9.1.0", "9.2.0", "9.9.0").cells
    assert [cell.status for cell in fitting] == ["pass"] * 3
    assert huge.status == "unavailable" and f"the disk of {small_disk} has room" in huge.message
    assert not index.downloads["torch-9.9.0-py3-none-any.whl"]
