import json
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

from dynaware.cli import reproduce as command
from dynaware.errors import InputError
from dynaware.studies import reproduce
from dynaware.studies.lecture import evaluation, instances, q_learning
from dynaware.studies.paml import mixture
from dynaware.studies.reproduction import forecast, studies
from dynaware.studies.statistics import Estimate
from dynaware.studies.study import Size, within
from dynaware.tabular.examples import gridworld
from dynaware.tabular.planning import solve

INCONCLUSIVE = "inconclusive at this size"
NEURAL = [
    pytest.param(
        name, marks=pytest.mark.skipif("Cheetah" in s.title and not find_spec("mujoco"), reason="")
    )
    for name, s in studies().items()
    if s.trains
]


def verdicts(result):
    return [finding.verdict for finding in result.findings]


# Figure 3 is figure 4 on another model, and would only be compiled again.
@pytest.mark.parametrize(
    "name", [n for n, s in studies().items() if not s.trains and n != "paml-fig3"]
)
def test_a_smoke_run_gives_figures_and_no_verdict(name):
    result = reproduce(name, "smoke", workers=1)
    assert not result.failures and set(verdicts(result)) == {INCONCLUSIVE}
    for panel in result.document.figures[0].panels:
        for series in panel.series:
            assert len(series.x) == len(series.y) and np.isfinite(series.y).all()


@pytest.mark.parametrize(
    ("name", "power", "tolerance"), [("samples", -0.5, 0.05), ("horizon", 1.5, 0.2)]
)
def test_the_plug_in_has_the_minimax_rates(name, power, tolerance):
    result = reproduce(f"lecture-{name}", seed=1000, workers=1)
    measured, theory = result.document.figures[0].panels[0].series
    assert np.polyfit(np.log(measured.x), np.log(measured.y), 1)[0] == pytest.approx(
        power, abs=tolerance
    )
    assert verdicts(result) == ["held"]
    # A mean of 200 absolute errors has a relative deviation of 5%.
    np.testing.assert_allclose(measured.y, theory.y, rtol=0.25)


def test_a_verdict_needs_the_whole_interval():
    found = [Estimate(0, *np.array(ends)) for ends in ([1, 2], [2, 4], [4, 5])]
    assert [within(each, 0, 3) for each in found] == ["held", INCONCLUSIVE, "did not hold"]


def test_the_hard_instances_have_their_closed_form_values():
    np.testing.assert_allclose(solve(instances.hard(200.0)).values, [150, 0])
    tied = solve(instances.near_ties(200.0, 4))
    np.testing.assert_allclose(tied.values[:4], 150)
    assert list(tied.policy[:4]) == [1] * 4


def test_the_expansion_is_a_geometric_series_on_the_hard_instance():
    chain = instances.hard(100.0)
    model = instances.empirical(chain, 3000, np.random.default_rng(0))
    terms, error = evaluation.expansion(chain, model, 30)
    ratio = 0.99 * 75 * (model.transitions[0, 0] - chain.transitions[0, 0])
    np.testing.assert_allclose(terms[:, 0], 75 * ratio ** np.arange(1, 31))
    assert terms.sum() == pytest.approx(error[0]) == pytest.approx(solve(model).values[0] - 75)


def test_q_learning_and_the_plug_in_are_exact_where_nothing_is_random():
    mdp = gridworld()
    drawn, truth = q_learning.draw_outcomes(mdp, 2000, np.random.default_rng(0)), solve(mdp)
    learned = q_learning.q_learning(mdp, mdp.outcomes.next_state[drawn], [2000])
    for found in (q_learning.plug_in(mdp, drawn), *learned[0, :, 0]):
        np.testing.assert_allclose(found, truth.pair_values, atol=1e-6)


def test_each_gaussian_fit_matches_what_its_loss_asks_for():
    weights, means, deviations = map(np.array, mixture.DRAWN.values())
    p, f = mixture.mixture(**mixture.DRAWN), norm.pdf(mixture.GRID, -1.5)
    spread = weights @ (means**2 + deviations**2) - (weights @ means) ** 2
    np.testing.assert_allclose(mixture.kl_fit(p), [weights @ means, spread**0.5])
    # Under N(m, s^2), the mean of a unit normal density at c is the density of N(m, s^2 + 1) at c.
    mean, deviation = mixture.paml_fit(p, f)
    wanted = weights @ norm.pdf(-1.5, means, np.hypot(deviations, 1))
    assert norm.pdf(-1.5, mean, np.hypot(deviation, 1)) == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("name", NEURAL)
def test_neural_studies_are_valid_at_every_scale_and_quick_fits_its_time(
    name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log where it stands.
    smoke, quick, paper = (forecast(name, Size(scale)) for scale in ("smoke", "quick", "paper"))
    assert smoke.core_seconds < quick.core_seconds <= 2 * 20 * 60 < paper.core_seconds


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ({None: 9, "mle": 0}, ["held", "did not hold"]),
        ({None: 0, "mle": 9}, ["did not hold", "did not hold"]),
        ({None: 9, "mle": 9}, [INCONCLUSIVE, "held"]),
    ],
)
def test_a_neural_claim_follows_the_returns(trained, levels, expected):
    trained.level = lambda settings, seed: levels.get(settings.get("loss"), 0) + seed / 10
    assert verdicts(reproduce("paml-fig7", workers=1)) == expected


def test_a_study_whose_jobs_all_fail_still_ends_and_names_them(trained, monkeypatch):
    trained.level = lambda settings, seed: 1 / 0
    result = reproduce("paml-fig7", seeds=2, workers=1)
    assert len(result.failures) == result.jobs and set(verdicts(result)) == {INCONCLUSIVE}
    monkeypatch.setattr(evaluation, "empirical", None)
    result = reproduce("lecture-samples", "smoke", workers=1)
    assert list(result.failures) == ["seeds 0 to 9"] and not result.findings


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_study_killed_midway_resumes_to_the_same_numbers(tmp_path, undrawn):
    study = {"study": "lecture-samples", "seeds": 200}
    reproduce(**study, workers=1, out=tmp_path / "unbroken")
    script = (
        "import sys, time; from dynaware.studies import reproduce\n"
        "def stall(done, total, note):\n"
        "    if note.startswith('5 of 20'): print(flush=True); time.sleep(600)\n"
        f"reproduce(**{study}, workers=2, out=sys.argv[1], progress=stall)"
    )
    arguments = [sys.executable, "-c", script, tmp_path / "broken"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as victim:
        try:
            victim.stdout.readline()
            children = Path(f"/proc/{victim.pid}/task/{victim.pid}/children").read_text().split()
            with pytest.raises(InputError, match="Another process is writing"):
                reproduce(**study, workers=1, out=tmp_path / "broken")
        finally:
            victim.kill()

    assert reproduce(**study, workers=1, out=tmp_path / "broken").reused == 5
    numbers = [(tmp_path / name / "report.json").read_text() for name in ("broken", "unbroken")]
    assert numbers[0] == numbers[1]

    def running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    for _ in range(300):
        if any(map(running, children)):
            time.sleep(0.1)
    assert len(children) >= 2 and not any(map(running, children))


def test_the_command_lists_and_forecasts_before_a_paper_scale_run(
    tmp_path, monkeypatch, capsys, undrawn
):
    monkeypatch.setattr(command, "prepare_process", lambda: None)
    monkeypatch.chdir(tmp_path)
    assert command.main(["--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["studies"]) == 16
    argv = ["lecture-horizon", "--scale", "paper", "--seeds", "3", "--workers", "1", "--json"]
    assert command.main(argv) == 0
    printed = capsys.readouterr()
    assert printed.err.startswith("lecture-horizon at paper scale has 1 job: roughly")
    saved = (tmp_path / "runs/lecture-horizon-paper/result.json").read_text()
    assert json.loads(printed.out) == json.loads(saved)
    with pytest.raises(InputError, match="holds study lecture-horizon"):
        reproduce("lecture-samples", out="runs/lecture-horizon-paper")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"study": "paml-3"}, "Did you mean 'paml-fig3'"),
        ({"scale": "huge"}, "Unknown scale"),
        ({"steps": 5}, "trains no network"),
        ({"seeds": 1}, "no interval"),
        ({"seed": -1}, "--seed is -1"),
        ({"study": "paml-fig7", "steps": 0}, "--steps is 0"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        reproduce(**{"study": "lecture-samples"} | given)
