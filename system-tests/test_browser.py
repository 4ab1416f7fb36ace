"""Reports in headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from dynaware.api.probing import probe
from dynaware.api.reporting import write_report
from dynaware.api.training import train
from dynaware.studies import compare, reproduce
from dynaware.tabular.learning import Simulator

LABELS = ["<b>=1+1", "=1+1", "<img src=missing.png onerror=alert(1)>", r"$\oops$", "long " * 30]
WIDTHS = {"phone": 375, "desktop": 1280}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    root = tmp_path_factory.mktemp("reports")

    def step(state, action, rng):
        return LABELS[rng.integers(5)], rng.random() * LABELS.index(state) / 4, False

    simulator = Simulator(step, states=LABELS, actions=["@stay", "<i>go"], reward_range=(0, 1))
    probe(simulator, 0.8, per_pair=500, out=root / "probe")
    short = {"steps": 600, "eval_episodes": 2, "distractors": "rotating:6"}
    train("Pendulum-v1", **short, out=root / "run")
    short["distractors"] = [None, short["distractors"]]
    grid = {"loss": ["paml", "none"], "seeds": 3, "workers": 1}
    compare("Pendulum-v1", **grid, **short, out=root / "comparison")
    reproduce("lecture-barrier", seeds=4, workers=1, out=root / "study")
    for name in ("probe", "run"):
        write_report(root / name)
    return root


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


@pytest.mark.parametrize("screen", WIDTHS)
@pytest.mark.parametrize("kind", ["probe", "run", "comparison", "study"])
def test_a_report_stands_alone_and_fits_the_screen(browser, reports, tmp_path, kind, screen):
    alone = Path(shutil.copy(reports / kind / "report.html", tmp_path)).as_uri()
    page = browser.new_page(viewport={"width": WIDTHS[screen], "height": 800})
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(alone)
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{kind}-{screen}.png"), full_page=True)

    assert [url for url in requests if not url.startswith("data:")] == [alone]
    assert not complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= WIDTHS[screen]
    # A panel is drawn for 403 pixels with 12.7-pixel text, which three quarters leaves legible.
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert scales and all(0.75 <= scale < 1.5 for scale in scales)


def test_labels_stay_text_in_the_page_and_the_csv(browser, reports):
    page = browser.new_page()
    page.goto((reports / "probe/report.html").as_uri())
    assert set(LABELS) <= set(page.locator("td").all_text_contents())
    assert page.locator("b, i, script, td *").count() == 0
    with (reports / "probe/report/policy.csv").open() as file:
        states = {row["state"] for row in csv.DictReader(file)}
    assert states == {"'=1+1" if label == "=1+1" else label for label in LABELS}
