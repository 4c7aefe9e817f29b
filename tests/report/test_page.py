"""The HTML page in a real browser."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.report.samples import NO_NUMPY, cell, hostile_run, run_of, suite_run, wide_run
from torch_matrix.model.result import Run
from torch_matrix.report import render

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a run's page. A script error, a dialog or any other request fails the test."""
    file, troubles, pages = tmp_path / "report.html", [], []

    def open_page(run, against=None, **options):
        file.write_text(render(run, "html", against), encoding="utf-8")
        pages.append(page := browser.new_page(**options))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(trouble))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or troubles.append(r))
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


def test_a_cell_shows_all_that_is_needed_to_repeat_it(show, tmp_path):
    (tmp_path / "a.log").write_text("first line\n" + "more\n" * 100 + "last line")
    run = wide_run()
    run.cells = [replace(c, log="a.log", folder=tmp_path) for c in run.cells]
    page = show(run)
    page.get_by_label("Case").first.select_option("dataloader")
    page.get_by_label("torch2.1.2-cu121-py3.11-docker on CPU: 1 of 2 crash").click()
    text = page.locator("#panel").inner_text()
    command = (
        "--env torch2.1.2-cu121-py3.11-docker --case 'dataloader[workers=4]' --gpu none --rerun"
    )
    for part in ("Bus error", "last line", "64 MiB", "FROM debian", f"matrix run {command}"):
        assert part in text
    assert "first line" not in text
    page.reload()
    expect(page.locator("#panel-title")).to_have_text("dataloader[workers=4]")
    page.locator("#detail").get_by_text("Nearest pass").click()
    expect(page.locator(".outcome b")).to_have_text("✓ pass")


def test_filters(show):
    page = show(wide_run())
    page.select_option("#status", "crash")
    expect(page.locator(".case h3")).to_contain_text(["dataloader"])
    expect(page.locator("button.tile")).to_have_text(["! 1 of 2 crashdocker"] * 2)
    page.select_option("#backend", "local")
    expect(page.locator("#shown")).to_have_text("0 of 1,595 cells")
    page.click("#clear")
    expect(page.locator(".case")).to_have_count(17)
    page.locator(".card", has_text="NaN").get_by_text("Show in the grid").click()
    expect(page.locator("button.tile")).to_have_text(["≠ 1 of 2 wrong"])


def test_backends_stand_side_by_side_and_predictions_differ_without_colour(show):
    page = show(run_of(cell(), cell("fail", backend="local"), cell("not_run", gpu="V100")))
    docker, local, predicted = page.locator("button.tile").all()
    assert docker.bounding_box()["y"] == local.bounding_box()["y"]
    expect(docker).to_have_css("border-top-style", "solid")
    expect(predicted).to_have_css("border-top-style", "dashed")
    expect(predicted).to_have_text("can run")
    predicted.click()
    expect(page.locator(".outcome")).to_contain_text("Predicted, not measured")


def test_the_keyboard_reaches_a_cell_and_comes_back(show):
    page = show(wide_run())
    page.focus("#backend")
    for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel-place")).to_have_text(
        "torch1.7.1-cu110-py3.8-docker on H100 80GB HBM3"
    )
    page.keyboard.press("Escape")
    assert page.locator(":focus").get_attribute("aria-label").startswith("torch1.7.1-cu110")
    page.keyboard.press("Tab")
    expect(page.locator("table:has(:focus)")).to_have_attribute("aria-label", "conv3d")


def test_hostile_text_stays_text(show):
    page = show(hostile_run())
    page.get_by_text("Open one").click()
    expect(page.locator(".message")).to_contain_text("</script><img src=x onerror=alert(1)>")
    assert page.locator("img").count() == 0


def test_a_phone_does_not_scroll_sideways_and_dark_is_dark(show):
    page = show(wide_run(), viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")
    page.locator("button.tile").first.click()
    assert page.locator("#panel").evaluate("panel => panel.scrollWidth") <= 360


def test_a_large_run_is_drawn_in_parts_until_every_cell_shows(show):
    page = show(
        run_of(*(cell(torch=f"2.{n}.0", case=f"c{c}") for n in range(50) for c in range(50)))
    )
    assert page.locator("button.tile").count() < 2000
    page.click("#more")
    expect(page.locator("button.tile")).to_have_count(50 * 50 + 50)
    expect(page.locator("#more")).to_be_hidden()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_picture_is_legible(browser, tmp_path, theme):
    """No text leaves its box, and each has the contrast that WCAG asks for."""
    (tmp_path / "a.svg").write_text(render(wide_run(), "svg"), encoding="utf-8")
    page = browser.new_page(color_scheme=theme)
    page.goto((tmp_path / "a.svg").as_uri())
    texts = page.evaluate("""() => [...document.querySelectorAll("text")].map((text) => {
        const box = text.parentNode.querySelector("rect"), paper = document.querySelector(".paper");
        const [inner, outer] = [text.getBBox(), box.getBBox()];
        const fills = [text, box, paper].map((element) => getComputedStyle(element).fill);
        return [inner.x >= outer.x && inner.x + inner.width <= outer.x + outer.width, ...fills];
    })""")
    page.close()
    assert len(texts) > 50
    for fits, ink, box, paper in texts:
        darker, lighter = sorted(map(luminance, (ink, paper if box == "none" else box)))
        assert fits and (lighter + 0.05) / (darker + 0.05) >= 4.5
        assert (luminance(paper) > 0.5) == (theme == "light")


def luminance(color):
    parts = (int(part) / 255 for part in color[4:-1].split(","))
    linear = (
        part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts
    )
    return sum(weight * part for weight, part in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def test_changes_can_be_filtered(show):
    page = show(run_of(cell("fail"), cell(case="rnn")), run_of(cell(), cell(case="rnn")))
    page.select_option("#status", "Changed")
    expect(page.locator("button.tile")).to_have_text(["✗ failnewly broken"])


def test_an_empty_run(show):
    expect(show(Run()).locator("#shown")).to_have_text("0 cells")


def test_the_command_of_a_flaky_cell_repeats_it_as_often(show):
    page = show(run_of(cell("flaky", attempts=("pass", "fail", "pass"))))
    page.get_by_role("button", name="Open one").click()
    expect(page.locator("#panel")).to_contain_text("--gpu none --rerun --repeat 3")


def test_a_suite_is_searched_and_a_test_opens_its_message(show):
    page = show(suite_run(passing=2000))
    rows = page.locator("#test-rows tr")
    expect(rows).to_have_count(100)
    page.fill("#test-search", "plain[1999]")
    expect(rows).to_have_count(1)
    page.locator(".card", has_text="24 tests").locator("[data-tests]").click()
    expect(page.locator("#tests-shown")).to_have_text("24 of 2,026 tests")
    page.get_by_label("t.py::array[3] in torch2.2.2-numpy2.1.3: fail").click()
    expect(page.locator("#panel")).to_contain_text(NO_NUMPY)
    expect(page.locator("#panel")).to_contain_text("24 tests fail")
    expect(page.locator("#panel")).not_to_contain_text("fails in every cell")
