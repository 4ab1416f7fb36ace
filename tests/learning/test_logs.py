"""Reading logs, and learning from thin ones."""

import contextlib
import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

import dynaware as dw
from dynaware.tabular.mdp import END

THIN = "s,a,r,s'\n0,0,-1,1\n0,0,-1,1\n0,0,-1,0\n0,1,-3,1\n1,0,-2,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return dw.read_log(tmp_path / "log.csv", **options)

    return read


def transitions(log):
    """(state, action, next state or None, samples, mean reward), in the user's ids."""
    space, cells = log.space, log.cells
    return {
        (
            space.states.item(space.pair_state[pair]),
            space.actions.item(space.pair_action[pair]),
            None if target == END else space.states.item(target),
            samples,
            mean,
        )
        for pair, target, samples, mean in zip(*cells[:4], strict=True)
    }


def test_an_unseen_pair_is_reported_never_recommended_and_not_taken_as_known(read):
    learned = dw.learn_from_log(read(THIN), 0.9, reward_range=(-3, 0))
    assert learned.values == pytest.approx([-13.75, -14.375]) and learned.policy.tolist() == [0, 0]
    assert "1 of 4 pairs are unseen" in learned.summary() and np.isnan(learned.action_values[1, 1])
    assert learned.optimal_high[1] == pytest.approx(0, abs=1e-6)
    assert learned.wanted[0] == {"state": 1, "action": 1, "samples": 0}


def test_declared_actions_let_the_bracket_close(read):
    thick = THIN + THIN.split("\n", 1)[1] * 20_000
    assert dw.learn_from_log(read(thick), 0.9, reward_range=(-3, 0)).optimal_high[1] > -1e-6
    log = read(thick, actions=lambda state: [0] if state else [0, 1])
    learned = dw.learn_from_log(log, 0.9, reward_range=(-3, 0))
    assert -14.375 < learned.optimal_high[1] < -14 and learned.unseen_pairs == 0


def test_only_termination_ends_the_process(read):
    log = read("s,a,r,sp,terminated,truncated\n0,0,1,0,1,0\n0,0,1,0,0,1\n" + "0,0,1,0,0,0\n" * 2)
    assert dw.learn_from_log(log, 0.9).values == pytest.approx([3.076923])
    both = read("s,a,r,sp,done,truncated\n0,0,1,0,1,0\n0,0,1,0,1,1\n" + "0,0,1,0,0,0\n" * 2)
    assert transitions(both) == transitions(log)
    alone = dw.learn_from_log(read("s,a,r,sp,done\n" + "0,0,1,0,1\n0,0,1,0,0\n" * 2), 0.9)
    assert alone.values == pytest.approx([1.818182])
    assert "done is read as terminated" in alone.summary()


def test_a_dead_end_gets_no_action_and_widens_the_interval(read):
    rows = "s,a,r,sp,terminated\n" + "a,go,1,a,0\n" * 9000
    ended = dw.learn_from_log(read(rows + "a,go,1,b,1\n" * 1000), 0.9, start="a")
    lost = dw.learn_from_log(read(rows + "a,go,1,b,0\n" * 1000), 0.9, start="a")
    assert lost.policy.tolist() == ["go", None] and lost.values == pytest.approx(ended.values)
    assert lost.dead_ends.tolist() == ["b"] and not len(ended.dead_ends)
    assert ended.start_interval[1] < 5.6 and lost.start_interval[1] >= 10
    assert dw.learn_from_log(lost, 0.9, cautious=True).policy.tolist() == [[1], [0]]
    assert lost.to_frame()["action"].to_list() == ["go", None]


def test_the_gain_over_the_logged_policy_has_its_closed_form(read):
    log = read("s,a,cost,sp\n" + "0,cheap,1,0\n" * 250 + "0,dear,3,0\n" * 750)
    learned = dw.learn_from_log(log, 0.5)
    assert learned.minimize and learned.policy.tolist() == ["cheap"]
    assert (learned.logged_value, learned.gain) == pytest.approx((5, 3))
    # All the noise is in the logged share of each action.
    error = 1.96 * 4 * np.sqrt(0.25 * 0.75 / 1000)
    assert learned.gain_interval == pytest.approx((3 - error, 3 + error), abs=0.01)
    cautious = dw.learn_from_log(log, horizon=3, cautious=True)
    assert cautious.policy.tolist() == [[[1, 0]]] * 3 and cautious.start_value == 3
    assert cautious.departures == [
        {"state": 0, "action": "cheap", "samples": 250, "logged_share": 0.25}
    ]


def test_a_given_policy_that_leaves_the_data_is_not_trusted(read):
    learned = dw.learn_from_log(read(THIN), 0.9, policy=[0, 1], start=1)
    assert learned.start_interval[0] <= -30 and learned.policy.tolist() == [0, 1]


STEPS = {(0, "a", 1, 2, 1.0), (1, "b", None, 1, 5.0)}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("episode,s,a,r,terminated\n1,0,a,1,0\n1,1,b,5,1\n2,0,a,1,0\n2,1,b,0,0\n", {}),
        ("episode,s,a,r,terminated\n1,0,a,1,0\n2,0,a,1,0\n2,1,b,,0\n1,1,b,5,1\n", {}),
        ("episode,s,a,r,terminated\n1,0,a,1,0\n1,1,b,5,1\n1,0,a,1,0\n1,1,,,0\n", {}),
        ("episode,s,a,r,terminated\n1,0,a,1,0\n1,1,b,5,0\n1,9,,,1\n2,0,a,1,0\n2,1,,,0\n", {}),
        ("episode,s,a,r,terminated\n1,0,a,1,0\n1,1,b,5,1\n1,9,,,1\n2,0,a,1,0\n2,1,,,0\n", {}),
        (
            "episode,t,s,a,r,done\n2,1,1,b,0,0\n1,1,1,b,5,1\n1,0,0,a,1,0\n2,0,0,a,1,0\n2,7,0,a,1,0\n",
            {},
        ),
        (
            "ep,date,s,a,r,done\n1,2024-02-01,1,b,5,1\n1,2024-01-09,0,a,1,0\n2,2024-01-01,0,a,1,0\n2,2024-03-01,1,b,0,0\n",
            {},
        ),
        ("ep,s,a,r,terminated,truncated\n1,0,a,1,0,0\n1,1,b,5,1,0\n2,0,a,1,0,0\n2,1,b,5,1,1\n", {}),
        (
            "ep,s,a,r,done\n1,0,,,\n1,1,a,1,0\n1,9,b,5,1\n2,0,-,n/a,0\n2,1,a,1,0\n",
            {"late_action": True},
        ),
    ],
)
def test_one_row_a_step_reads_as_the_same_transitions(read, text, options):
    log = read(text, **options)
    assert transitions(log) == STEPS and log.space.start[0] == 1


@pytest.mark.parametrize(
    ("dates", "states"),
    [
        (("01/12/2023", "02/01/2024", "01/02/2024"), (0, 1, 2)),
        (("13.02.2024", "02.01.2024", "01.12.2023"), (2, 1, 0)),
        (("3/1/24", "2/1/24", "1/1/24"), (2, 1, 0)),
    ],
)
def test_dates_order_the_rows_also_in_a_file_that_is_newest_first(read, dates, states):
    rows = "".join(f"1,{date},{state},a,1\n" for date, state in zip(dates, states, strict=True))
    assert transitions(read("ep,date,s,a,r\n" + rows)) == {(0, "a", 1, 1, 1), (1, "a", 2, 1, 1)}


def test_a_panel_with_no_header_a_late_action_bins_and_a_reward_function(read):
    panel = "7,0,900\n7,0,5200\n7,1,300\n8,0,11000\n8,0,14000\n"
    log = read(
        panel,
        columns="episode=1,action=2,state=3",
        bins=5000,
        late_action=True,
        reward=lambda state, action, next_state: -10 * action - next_state,
    )
    assert transitions(log) == {(0, 0, 1, 1, -1), (1, 1, 0, 1, -10), (2, 0, 2, 1, -2)}


def test_a_state_of_several_columns_some_in_bins(read):
    text = "site,load,a,r,site2,load2\nnorth,0.3,x,1,south,0.29\nsouth,0.2,x,2,north,0.39\n"
    names = {"state": ["site", "load"], "next_state": ["site2", "load2"]}
    north, south = ("north", 3), ("south", 2)
    log = read(text, bins={"load": 0.1}, **names)
    assert transitions(log) == {(north, "x", south, 1, 1), (south, "x", north, 1, 2)}
    assert read(text, bins={"load": [0.3]}, **names).space.states.tolist() == [
        ("north", 1),
        ("south", 0),
    ]


CLEAN = "state,action,reward,next_state\nusé,wait,-0.5,neuf\nneuf,wait,1200.25,usé\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffExport\r\n\r\nState;Action;Reward (€);Next State\r\n"
        "usé;wait;-0,5;neuf\r\n;;;\r\nneuf ;wait;1.200,25;usé\r\n",
        'note\tS\tA\tR\tS\'\nx\tusé\twait\t-.5\tneuf\n\ny\t"neuf"\twait\t1,200.25\tusé',
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_log_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert transitions(read(saved)) == transitions(read(CLEAN))


def test_frames_and_other_formats_read_alike(read, tmp_path):
    expected, frame = transitions(read(CLEAN)), pl.read_csv(CLEAN.encode())
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_excel(tmp_path / "a.xlsx")
    for source in (
        frame,
        pd.DataFrame(frame.to_dicts()),
        tmp_path / "a.parquet",
        tmp_path / "a.xlsx",
    ):
        assert transitions(dw.read_log(source)) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s,a,r\n0,0,1\n", {}, "neither a next_state nor an episode"),
        ("s,a,sp\n0,0,1\n", {}, "no column for 'reward'"),
        ("s,a,r,sp\n0,0,1,0\n0,0,inf,0\n", {}, "row 3.*finite"),
        ("s,a,r,sp\n0,0,1,0\n0,0,1,\n", {}, "row 3.*empty"),
        ("s,a,r,sp\nworn,0,1,Worn\n", {}, "letter case"),
        ("s,a,r,sp\n0,fix,1,0\n0,fix.,1,0\n", {}, "full stop"),
        ("ep,date,s,a,r\n1,3/3/24,0,0,1\n1,1/2/24,0,0,1\n1,2/1/24,0,0,1\n", {}, "month first"),
        ("ep,s,a,r\n1,0,0,1\n2,0,0,1\n", {}, "no two rows"),
        ("ep,t,s,a,r\n1,0,0,0,1\n1,0,0,0,1\n", {}, "row 3.*twice"),
        (THIN, {"bins": -1}, "width above 0"),
        (THIN, {"bins": {"age": 1}}, "state column"),
        (THIN, {"late_action": True}, "late-action"),
        (THIN, {"reward": lambda s, a: 1 / s}, "reward function failed on"),
        (THIN, {"actions": lambda s: [1 - s]}, "action 0 in state 0"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(read, text, options, message):
    with pytest.raises(dw.InputError, match=message):
        read(text, **options)


def test_a_declared_range_that_the_log_breaks_is_refused(read):
    with pytest.raises(dw.InputError, match="State 0, action 1: a reward of -3"):
        dw.learn_from_log(read(THIN), 0.9, reward_range=(-2, 0))


def test_a_mangled_log_gives_a_result_or_an_input_error(read):
    rng, finished = np.random.default_rng(0), 0
    steps = "ep,t,s,a,r,done\n1,0,0,a,1,0\n1,1,1,b,5,1\n2,0,0,a,-1,0\n2,1,1,b,0,0\n2,2,3,,,0\n"
    for text in [THIN, steps] * 150:
        mangled = np.frombuffer(text.encode(), np.uint8).copy()
        mangled[rng.integers(len(text), size=2)] = rng.choice(list(b',\n"-.019e \0\xff'), size=2)
        with contextlib.suppress(dw.InputError):
            log = read(mangled.tobytes())
            learned = dw.learn_from_log(log, rng.choice([0.9, 1]), reward_range=(-999, 999))
            low, high = learned.start_interval
            assert low <= learned.start_value <= high and learned.summary()
            finished += 1
    assert finished > 20
