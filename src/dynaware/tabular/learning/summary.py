"""The printed form of a learned policy."""

import textwrap

import numpy as np

from dynaware.ids import one_line
from dynaware.results import aligned
from dynaware.tabular.learning.learned import Learned

_SHOWN_STATES = 10
_SHOWN_PAIRS = 5


def describe(learned: Learned) -> str:
    what = "cost" if learned.minimize else "reward"
    goal = f"{what} at discount {learned.discount:.12g}"
    if learned.horizon:
        goal += f" over {learned.horizon} steps"
    policy = "Cautious policy" if learned.departures is not None else "Policy"
    heading = (
        f"{policy} {'evaluated on' if learned.evaluated else 'learned from'} {learned.samples:,} "
        f"samples: {len(learned.states):,} states, {learned.pairs:,} pairs, {goal}"
    )
    remarks = [*_verdicts(learned), *learned.notes]
    if learned.wanted:
        pairs = [
            f"{one_line(p['action'])} in {one_line(p['state'])} ({p['samples']:,} so far)"
            for p in learned.wanted[:_SHOWN_PAIRS]
        ]
        remarks.append(f"More samples would help most for: {'; '.join(pairs)}.")
    names = {"all": "All of this", "approximate": "Approximate", "guaranteed": "Guaranteed"}
    assumed = [f"  {names[kind]}: {text}" for kind, text in learned.assumptions.items()]
    blocks = [
        [heading],
        aligned(_evidence(learned), numbers_from=3),
        [textwrap.fill(remark, 100, subsequent_indent="  ") for remark in remarks],
        _first_states(learned),
        ["Assumptions", *(textwrap.fill(line, 100, subsequent_indent="    ") for line in assumed)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _evidence(learned: Learned) -> list[tuple[str, ...]]:
    level, interval = f"{100 * learned.confidence:g}%", learned.start_interval
    approximate, guaranteed = f"approximate, {level}", f"guaranteed, {level}"
    rows: list[tuple[str, ...]] = [
        ("Start value of the policy", _figure(learned.start_value), "plug-in estimate"),
        ("", _range(*interval), approximate),
    ]
    if learned.guarantee == "given":
        bounds = learned.policy_low, learned.policy_high, learned.optimal_low, learned.optimal_high
        low, high, best_low, best_high = learned.start @ np.array(bounds).T
        rows.append(("", _range(low, high), guaranteed))
        rows.append(("Best possible start value", _range(best_low, best_high), guaranteed))
        rows.append(("Loss against the best", f"at most {learned.regret_bound:.3g}", guaranteed))
    if learned.logged_value is not None and learned.gain_interval is not None:
        rows.append(
            ("Logged policy's start value", _figure(learned.logged_value), "plug-in estimate")
        )
        name = "Saving over it" if learned.minimize else "Gain over it"
        rows.append((name, _range(*learned.gain_interval), approximate))
    return rows


def _verdicts(learned: Learned) -> list[str]:
    lines = []
    if learned.status == "certified":
        lines.append(f"Certified to within {learned.epsilon:g}.")
    if learned.status == "not_certified":
        lines.append(f"Not certified to within {learned.epsilon:g}: the samples allowed ran out.")
    if learned.guarantee == "too_few_samples":
        lines.append("No guarantee: there is not enough data to narrow the declared range.")
    elif learned.guarantee == "no_range" and learned.reward_range is None:
        lines.append("No guarantee: that needs a declared reward range (--reward-range LOW HIGH).")
    elif learned.guarantee == "no_range":
        lines.append("No guarantee: discount 1 needs a range of values (--value-range LOW HIGH).")
    if learned.gain_interval is not None:
        low, high = learned.gain_interval
        verdict = "beats" if low > 0 else "is worse than" if high < 0 else "is not shown to beat"
        lines.append(f"By the approximate interval, the policy {verdict} logged practice.")
    if learned.departures is not None:
        lines.append(f"It leaves logged practice in {len(learned.departures):,} states.")
    return lines


def _first_states(learned: Learned) -> list[str]:
    space, weights = learned.experience.space, learned.weights[0]
    bounded = learned.guarantee == "given"
    name, bound = (
        ("ceiling", learned.policy_high) if learned.minimize else ("floor", learned.policy_low)
    )
    rows = [("state", "first action" if learned.horizon else "action", "value", name * bounded)]
    for state in range(min(space.num_states, _SHOWN_STATES)):
        pairs = np.arange(*space.first_pair[state : state + 2])
        taken = pairs[weights[pairs] > 0]
        if not len(taken) or not learned.counts[state].any():
            action = "(no data)" if len(taken) else "-"
        elif len(taken) > 1:
            action = "(mixed)" if learned.evaluated else "(as logged)"
        else:
            action = one_line(space.action_ids(taken)[0])
        floor = _figure(bound[state]) if bounded and bound is not None else ""
        rows.append(
            (one_line(learned.states[state]), action, _figure(learned.values[state]), floor)
        )
    more = space.num_states - _SHOWN_STATES
    return aligned(rows, numbers_from=2) + [f"... and {more:,} more states"] * (more > 0)


def _figure(value: float) -> str:
    return f"{value:.6g}"


def _range(low: float, high: float) -> str:
    return f"{_figure(low)} to {_figure(high)}"
