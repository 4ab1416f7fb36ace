"""Simulators, workers and saved counts."""

import json

import numpy as np
import pytest

import dynaware as dw
from dynaware.api.counts import open_counts
from dynaware.errors import RunError
from dynaware.formats.counts import read_counts
from dynaware.tabular.planning import PairPolicy


def machine(state, action, rng):
    if action == "repair":
        return "good", -1 + rng.random(), False
    if state == "worn":
        return "worn", 0.5, rng.random() < 0.2
    return "worn" if rng.random() < 0.3 else "good", 1.0, False


def simulator(step=machine, **options):
    options = {"reward_range": (-1, 1), "start": "good"} | options
    return dw.Simulator(step, states=["good", "worn"], actions=["run", "repair"], **options)


def failing_after(calls, error=ZeroDivisionError):
    left = iter(range(calls))

    def step(state, action, rng):
        if next(left, None) is None:
            raise error("out of licences")
        return machine(state, action, rng)

    return simulator(step)


def test_labelled_simulator_gives_the_closed_form():
    good = (1 - 0.9 * 0.3 * 0.5) / (1 - 0.9 * 0.7 - 0.81 * 0.3)
    learned = dw.probe(simulator(), 0.9, per_pair=5000)
    assert learned.policy.tolist() == ["run", "repair"] and learned.samples == 20_000
    assert learned.policy_low[0] < learned.start_interval[0] < good < learned.start_interval[1]
    assert np.ptp(learned.start_interval) < 0.4 and learned.guarantee == "given"
    assert len(learned.experience.cells.pair) == 6  # However many samples there are.
    assert learned.to_frame()["action"].to_list() == ["run", "repair"]


@pytest.mark.parametrize("vectorized", [False, True])
def test_tuple_states_with_actions_that_differ_by_state(vectorized):
    def walk(state, action, rng):
        state = np.array(state)
        moved = np.stack([state[..., 0] + (action == 0), state[..., 1] + (action == 1)], axis=-1)
        return moved if vectorized else tuple(moved), 1.0 + action, False

    cells = [(x, y) for x in range(2) for y in range(2)]
    grid = dw.Simulator(
        walk, cells, lambda s: [a for a in (0, 1) if not s[a]], vectorized=vectorized
    )
    learned = dw.probe(grid, 0.5, per_pair=3)
    assert learned.values == pytest.approx([2.5, 1, 2, 0]) and learned.policy.tolist() == [
        1,
        0,
        1,
        None,
    ]
    assert json.loads(json.dumps(learned.to_dict()))["states"][1] == [0, 1]


def test_a_start_distribution_follows_the_states_as_they_were_listed():
    unsorted = dw.Simulator(lambda s, a, rng: (s, s, True), [5, 2], iter("ab"), start=[0.9, 0.1])
    assert dw.probe(unsorted, 1, per_pair=1, reward_range=(0, 5)).start_value == pytest.approx(4.7)


def test_without_a_declared_range_there_is_only_the_approximate_interval():
    learned = dw.probe(simulator(reward_range=None), 0.9, per_pair=50)
    assert learned.optimal_low is learned.policy_low is learned.regret_bound is None
    assert "No guarantee" in learned.summary() and "guaranteed, 95%" not in learned.summary()
    assert "value-range" in dw.probe(simulator(), 1, per_pair=50).summary()
    thin = dw.probe(simulator(), 0.99, per_pair=1)
    assert thin.guarantee == "too_few_samples" and "not enough data" in thin.summary()


def test_any_number_of_workers_gives_the_same_result():
    def step(state, action, rng):
        return int(rng.integers(3)), rng.random(), False

    noisy = dw.Simulator(step, states=3, actions=2, reward_range=(0, 1))
    one, two = (dw.probe(noisy, 0.9, budget=600, workers=n).to_dict() for n in (1, 2))
    assert one == two and one["samples"] == 600
    assert dw.probe(noisy, 0.9, budget=600, seed=1).start_value != one["start_value"]


@pytest.mark.parametrize(("error", "raised"), [(OSError, RunError), (KeyboardInterrupt,) * 2])
def test_a_crash_loses_no_sample_and_the_same_call_finishes_the_job(tmp_path, error, raised):
    with pytest.raises(raised, match="out of licences"):
        dw.probe(failing_after(253, error), 0.9, per_pair=100, out=tmp_path)
    assert open_counts(tmp_path).counts.tolist() == [100, 100, 53, 0]
    learned = dw.probe(failing_after(147), 0.9, per_pair=100, out=tmp_path)
    assert (learned.counts == 100).all() and learned.experience.fixed


def test_a_crash_in_one_worker_keeps_what_the_others_drew(tmp_path):
    def step(state, action, rng):
        if state == 2:
            raise ValueError("diverged")
        return 0, 0.0, False

    with pytest.raises(RunError, match="state 2, action 0"):
        dw.probe(dw.Simulator(step, 3, 1), 0.9, per_pair=100, workers=2, out=tmp_path)
    assert open_counts(tmp_path).counts.tolist() == [100, 100, 0]


def test_counts_reach_the_disk_while_a_round_runs(tmp_path):
    saved = []

    def look(done, total, remark):
        if (tmp_path / "counts.npz").exists():
            saved.append(open_counts(tmp_path).samples)

    dw.probe(simulator(), 0.9, per_pair=100, out=tmp_path, progress=look)
    assert 0 < saved[0] < 400


def test_a_later_call_adds_fresh_samples_and_allows_for_having_looked(tmp_path):
    first = dw.probe(simulator(), 0.9, per_pair=100, out=tmp_path)
    second = dw.probe(simulator(), 0.9, per_pair=100, out=tmp_path)
    assert second.samples == 800 and second.start_value != first.start_value
    assert first.experience.fixed and not second.experience.fixed
    third = dw.probe(simulator(), 0.9, budget=50, out=tmp_path)
    assert third.samples == json.loads((tmp_path / "result.json").read_text())["samples"] == 850
    assert dw.learn_from_log(tmp_path, 0.9).optimal_high == pytest.approx(third.optimal_high)


def test_counts_of_another_simulator_are_never_mixed_in(tmp_path):
    dw.probe("garnet", per_pair=2, out=tmp_path / "model")
    dw.probe(simulator(), 0.9, per_pair=2, out=tmp_path / "code")
    other = dw.Simulator(machine, ["good", "worn"], ["run"])
    for source, folder in ((dw.examples.garnet(seed=1), "model"), (other, "code")):
        with pytest.raises(dw.InputError, match="another simulator"):
            dw.probe(source, 0.9, per_pair=2, out=tmp_path / folder)


def test_damaged_counts_are_refused(tmp_path):
    dw.probe(simulator(), 0.9, per_pair=5, out=tmp_path)
    path, rng = tmp_path / "counts.npz", np.random.default_rng(0)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for _ in range(300):
        broken = np.frombuffer(whole, np.uint8).copy()
        broken[rng.integers(len(broken), size=3)] = rng.integers(256, size=3)
        path.write_bytes(broken.tobytes()[: rng.choice([len(whole), rng.integers(len(whole))])])
        try:
            assert read_counts(tmp_path).experience.samples == 20
        except dw.InputError as error:
            assert "damaged" in str(error)
    np.savez(path, **arrays | {"next_state": arrays["next_state"] + 7})
    with pytest.raises(dw.InputError, match="do not fit"):
        read_counts(tmp_path)


def test_epsilon_stops_at_its_certificate_or_at_its_cap():
    capped = dw.probe(simulator(), 0.9, epsilon=0.01, budget=200)
    assert (capped.status, capped.samples) == ("not_certified", 200) and capped.regret_bound > 0.01
    reached = dw.probe(simulator(), 0.9, epsilon=0.01, budget=10**6)
    assert reached.status == "certified" and reached.samples < 10**5
    assert dw.probe("FrozenLake-v1", 0.9, epsilon=1e-30).status == "not_certified"


def test_perturbed_rewards_break_ties_and_leave_the_values_alone():
    tied = dw.MDP.from_arrays(np.ones((1, 4, 1)), np.ones((1, 4)), layout="states_first")
    runs = [dw.probe(tied, 0.9, per_pair=1, perturb=1e-3, seed=seed) for seed in range(8)]
    assert len({run.policy[0] for run in runs}) > 1
    assert [run.values[0] for run in runs] == pytest.approx([10] * 8)


def test_an_endless_loop_in_the_samples_is_reported_as_infinite():
    stuck = dw.Simulator(lambda s, a, rng: (s, -1.0, s == 0), states=2, actions=1, start=0)
    learned = dw.probe(stuck, 1, budget=50)
    assert learned.values == pytest.approx([-1, -np.inf]) and "never finish" in learned.summary()
    assert learned.start_interval == pytest.approx((-1, -1))
    assert dw.probe(stuck, 1, per_pair=5, start=1).start_interval == (-np.inf, np.inf)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        (("broken", 0.0, False), "'broken', which is not among its states"),
        (("good", 5.0, False), "outside reward_range"),
        (("good", np.nan, False), "finite"),
        (("good", 0.0, True), "terminates=False"),
        (("good", 0.0), "terminated"),
    ],
)
def test_a_bad_outcome_is_named(outcome, message, vectorized):
    bad = simulator(lambda *_: outcome, terminates=False, vectorized=vectorized)
    with pytest.raises(dw.InputError, match=message):
        dw.probe(bad, 0.9, per_pair=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_pair": None}, "how much"),
        ({"budget": 100}, "how much"),
        ({"per_pair": 2.5}, "whole number"),
        ({"per_pair": None, "budget": 3}, "each of 4 pairs"),
        ({"per_pair": None, "epsilon": 0.1, "discount": 1}, "value_range"),
        ({"discount": None}, "Give a discount"),
        ({"discount": 1.5}, "from 0 to 1"),
        ({"confidence": 95}, "confidence"),
        ({"reward_range": (1, 0)}, "lower one first"),
        ({"policy": ["run", "fly"]}, "fly"),
        ({"horizon": 10**9}, "limit"),
        ({"horizon": 3, "policy": PairPolicy(np.array([[0, 2], [1, 3]]))}, "made for, 2"),
        ({"horizon": 1, "policy": PairPolicy(np.array([[0, 2], [1, 3]]))}, "made for, 2"),
        ({"start": "new"}, "start state"),
    ],
)
def test_bad_settings_are_refused_before_any_sample_or_folder(tmp_path, options, message):
    with pytest.raises(dw.InputError, match=message):
        dw.probe(failing_after(0), **{"discount": 0.9, "per_pair": 1} | options, out=tmp_path / "a")
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("states", [[], [1, 1], 10**12, [{}], 2.5])
def test_bad_states_are_refused(states):
    with pytest.raises(dw.InputError, match="states"):
        dw.Simulator(machine, states, 2)
