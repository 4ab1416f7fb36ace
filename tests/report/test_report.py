import csv
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from damage import corruptions

from dynaware import store
from dynaware.api.learning import learn_from_log
from dynaware.api.probing import probe
from dynaware.api.reporting import write_report
from dynaware.cli import report as command
from dynaware.errors import InputError
from dynaware.formats.logs import read_log
from dynaware.report import figures
from dynaware.report.document import Document, Figure, Finding, Panel, Series, Table, number
from dynaware.results import plain
from dynaware.tabular.examples import garnet
from dynaware.tabular.learning import Simulator

LABELS = ["<b>=1+1", "=1+1", r"$\oops$", "007", "状态"]

DOCUMENT = Document(
    "<script>title</script>",
    findings=[Finding("A <claim>", "held", "Its evidence")],
    figures=[
        Figure(
            "curve",
            "A figure",
            "",
            [
                Panel(
                    "P", "x", "y", [Series("=up", [1, 2], [np.nan, 4], "line", [0, 3], [1, np.inf])]
                )
            ],
        )
    ],
    tables=[Table("long", "A table", "", {"n": list(range(1000))})],
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text)


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(figures, "whole", lambda figure, formats: {})
    monkeypatch.setattr(figures, "each_panel", lambda figure: [])


@pytest.fixture
def study(tmp_path):
    folder = store.create_folder(tmp_path / "study", "study")
    store.write_json(folder / "report.json", plain(DOCUMENT))
    return folder


@pytest.fixture
def run(tmp_path):
    config = {"planner": "sac", "loss": "paml"}
    folder = store.create_folder(tmp_path / "run", "run", env="E-v0", config=config, versions={})
    (folder / "episodes.csv").write_text("step,return\n200,-9\n400,-5\n")
    (folder / "metrics.csv").write_text("step,prediction_error\n200,\n400,0.5\n")
    dimensions = {"dimension_error": [0.1, 1.0], "dimension_weight": [0.9, 0.1]}
    spent = {"steps": 400, "updates": 8, "final_return": -4.0, "eval_returns": [-4.0], "notes": []}
    store.write_json(folder / "result.json", spent | dimensions)
    return folder


def test_a_stored_document_becomes_one_page_with_figures_and_numbers(study, capsys):
    assert command.main([str(study), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["report"] == str(study / "report.html")
    page = Page(study / "report.html")
    assert {DOCUMENT.title, " A <claim>"} <= set(page.texts) and "script" not in page.tags
    assert len(page.links) == 2 and all(link.startswith("data:") for link in page.links)
    assert (study / "report/curve.png").read_bytes().startswith(b"\x89PNG")
    assert (study / "report/curve.pdf").read_bytes().startswith(b"%PDF")
    assert [list(row.values()) for row in rows(study / "report/curve.csv")] == [
        ["P", "'=up", "1.0", "", "0.0", "1.0"],
        ["P", "'=up", "2.0", "4.0", "3.0", "inf"],
    ]
    assert "The first 300 of 1,000 rows" in page.text
    assert len(rows(study / "report/long.csv")) == 1000


def test_a_run_shows_each_dimensions_error_beside_its_weight(run):
    write_report(run)
    assert rows(run / "report/all-dimensions.csv")[0] == {
        "dimension": "0",
        "weight": "0.9",
        "error": "0.1",
    }
    assert "The mean error is 0.55, and 0.19 when weighted" in Page(run / "report.html").text


def test_a_run_that_has_saved_nothing_yet_says_so(run):
    for name in ("result.json", "episodes.csv", "metrics.csv"):
        (run / name).unlink()
    assert "has not finished" in Page(write_report(run).report).text


def test_state_labels_stay_text(tmp_path):
    def step(state, action, rng):
        return LABELS[rng.integers(5)], float(action == "<i>go"), False

    simulator = Simulator(step, states=LABELS, actions=["wait", "<i>go"], reward_range=(0, 1))
    learned = probe(simulator, 0.5, per_pair=200, out=tmp_path)
    page = Page(write_report(tmp_path).report)
    assert set(LABELS) <= set(page.texts) and not {"b", "i"} & page.tags
    table = rows(tmp_path / "report/policy.csv")
    assert {row["state"] for row in table} == {*LABELS, "'=1+1"} - {"=1+1"}
    assert {row["action"] for row in table} == {"<i>go"}
    assert [float(row["policy_low"]) for row in table] == list(learned.policy_low)


@pytest.mark.parametrize("options", [{}, {"horizon": 3}, {"policy": "uniform"}])
def test_every_shape_of_policy_has_a_row_for_each_state(tmp_path, undrawn, options):
    learned = probe(garnet(30, 2, 3), 0.9, per_pair=50, out=tmp_path, **options)
    write_report(tmp_path)
    first = learned.policy[0] if "horizon" in options else learned.policy
    wanted = ["0 (50%), 1 (50%)"] * 30 if "policy" in options else list(map(str, first))
    assert [row["action"] for row in rows(tmp_path / "report/policy.csv")] == wanted


def test_a_log_without_a_range_shows_its_gain_and_that_nothing_is_guaranteed(tmp_path, undrawn):
    actions = np.tile([0, 1], 200)
    log = {"state": 0 * actions, "action": actions, "reward": actions, "next_state": 0 * actions}
    learn_from_log(read_log(log), 0.5, cautious=True, out=tmp_path)
    text = Page(write_report(tmp_path).report).text
    assert "It beats logged practice" in text and "There is no guarantee" in text


def test_out_is_a_new_folder_and_leaves_the_results_alone(study, tmp_path, undrawn):
    assert write_report(study, out=tmp_path / "new").report == tmp_path / "new/report.html"
    assert not (study / "report.html").exists()
    with pytest.raises(InputError, match="never overwritten"):
        write_report(study, out=tmp_path / "new")


def test_what_is_no_finished_result_is_refused(study, tmp_path):
    with pytest.raises(InputError, match=r"has no dynaware\.json"):
        write_report(tmp_path)
    (study / "report.json").unlink()
    with pytest.raises(InputError, match="has not finished"):
        write_report(study)


def test_a_stored_name_cannot_lead_out_of_the_folder(study):
    stored = plain(DOCUMENT)
    stored["tables"][0]["name"] = "../../escaped"
    store.write_json(study / "report.json", stored)
    with pytest.raises(InputError, match="no plain file name"):
        write_report(study)


def test_damaged_results_give_a_report_or_an_input_error(study, run, undrawn):
    refused = 0
    for path in (study / "report.json", run / "result.json"):
        for damaged in corruptions(json.loads(path.read_text())):
            path.write_text(json.dumps(damaged))
            try:
                write_report(path.parent)
            except InputError:
                refused += 1
    assert refused > 50


def test_numbers_are_short_and_never_lose_their_size():
    shown = map(number, (1234567, -1234.56, 0.000123456, np.nan, None, True, "007"))
    assert list(shown) == ["1,234,567", "-1,235", "0.0001235", "n/a", "n/a", "yes", "007"]
