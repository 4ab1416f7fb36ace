"""The plug-in against synchronous Q-learning, both given the very same samples."""

import dataclasses

import numpy as np

from dynaware.report.document import Document, Figure, Finding, Panel
from dynaware.studies.lecture.instances import BANDS, near_ties, sample_sizes, worst
from dynaware.studies.runner import Batch, Job, Record
from dynaware.studies.statistics import mean_estimate
from dynaware.studies.study import Size, Study, gathered, mean_series, seeded_jobs, within
from dynaware.tabular.examples import garnet
from dynaware.tabular.experience import tally
from dynaware.tabular.learning.sampling import before_sampling
from dynaware.tabular.mdp import MDP
from dynaware.tabular.planning import solve

_MODELS = {
    "Garnet, 20 states, discount 0.95": lambda: garnet(20, 4, 5),
    "Hard instance with near ties, 0.99": lambda: near_ties(100.0, 8),
}
_PACES = np.tile([0.03, 0.1, 0.3, 1.0, 2.0], 2)
_STARTS = np.repeat([0.0, 1.0], 5)


def draw_outcomes(mdp: MDP, count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in `mdp.outcomes`, of shape (count, pairs)."""
    first, probability = mdp.outcomes.first, mdp.outcomes.probability
    spans = map(slice, first[:-1], first[1:], strict=True)
    columns = [s.start + rng.choice(s.stop - s.start, count, p=probability[s]) for s in spans]
    return np.column_stack(columns)


def q_learning(mdp: MDP, next_states: np.ndarray, marks: list[int]) -> np.ndarray:
    """Q after each of `marks` sweeps, as [mark, last or averaged, setting, pair].

    Q <- (1 - a) Q + a (r + gamma max Q(s')), with the rescaled linear step a = 1 / (1 + c (1 -
    gamma) t) for each pace c. The average is over the last three quarters of the sweeps. Q starts
    from 0, or from the mean reward over 1 - gamma, which the known rewards give for free.
    """
    assert mdp.discount is not None
    discount, live = mdp.discount, np.flatnonzero(~mdp.terminal)
    q = np.outer(_STARTS, np.full(mdp.num_pairs, mdp.rewards.mean() / (1 - discount)))
    steps = 1 / (1 + np.outer(np.arange(marks[-1]), _PACES) * (1 - discount))[..., None]
    values, total = np.zeros((len(_PACES), mdp.num_states)), np.zeros_like(q)
    totals, found, wanted = {0: total}, [], {*marks, *(mark // 4 for mark in marks)}
    for sweep, (step, following) in enumerate(zip(steps, next_states, strict=True), 1):
        values[:, live] = q.reshape(len(_PACES), len(live), -1).max(axis=2)
        q = q + step * (mdp.rewards + discount * values[:, following] - q)
        total = total + q
        if sweep in wanted:
            totals[sweep] = total
        if sweep in marks:
            found.append([q, (total - totals[sweep // 4]) / (sweep - sweep // 4)])
    return np.array(found)


def plug_in(mdp: MDP, drawn: np.ndarray) -> np.ndarray:
    first, next_state, _, reward = mdp.outcomes
    counts = np.bincount(drawn.ravel(), minlength=len(next_state))
    pair, seen = np.repeat(np.arange(mdp.num_pairs), np.diff(first)), counts > 0
    cells = tally(pair[seen], next_state[seen], reward[seen], counts[seen])
    return solve(dataclasses.replace(before_sampling(mdp), cells=cells).model).pair_values


def on_equal_samples(rng: np.random.Generator, samples: list[int]) -> Record:
    """Arrays are [model, samples], and for Q-learning then [last or averaged, setting]."""
    planned, learned = [], []
    for mdp in (make() for make in _MODELS.values()):
        truth, drawn = solve(mdp).pair_values, draw_outcomes(mdp, samples[-1], rng)
        planned.append([worst(plug_in(mdp, drawn[:count]) - truth) for count in samples])
        q = q_learning(mdp, mdp.outcomes.next_state[drawn], samples)
        learned.append(np.abs(q - truth).max(axis=-1))
    return {"samples": samples, "plug-in": planned, "q-learning": learned}


def _jobs(size: Size) -> list[Job]:
    samples = sample_sizes(100, *size.pick((1e3, 3), (3e4, 6), (3e5, 8)))
    return seeded_jobs(
        on_equal_samples, size.seeds(3, 30, 100), 4e-5 * samples[-1], samples=samples
    )


def _read(size: Size, batch: Batch) -> Document:
    found = gathered(batch)
    samples, planned, learned = found["samples"][0], found["plug-in"], found["q-learning"]
    # Q-learning is favoured: on each model it gets whichever setting turned out best over all N.
    best = np.log(learned.mean(axis=0)).mean(axis=1, keepdims=True).argmin(axis=-1)
    tuned = np.take_along_axis(learned, best[None, ..., None], axis=-1)[..., 0]
    panels, findings = [], []
    for at, title in enumerate(_MODELS):
        errors = {
            "plug-in": planned[:, at],
            "Q-learning": tuned[:, at, :, 0],
            "Q-learning, averaged": tuned[:, at, :, 1],
        }
        series = [mean_series(label, samples, error) for label, error in errors.items()]
        panels.append(Panel(title, "N, samples a pair", "error in Q, worst pair", series, "xy"))
        scale = planned[:, at].mean(axis=0)
        excess = (tuned[:, at] - planned[:, at, :, None]) / scale[:, None]
        last, averaged = 1 + excess.mean(axis=0).T
        findings.append(
            Finding(
                f"{title}: on equal samples, Q-learning does not beat the plug-in.",
                within(mean_estimate(excess), least=-0.1),
                f"Over all N, Q-learning's error is {last.min():.2f} to {last.max():.2f} "
                f"times the plug-in's, and {averaged.min():.2f} to {averaged.max():.2f} times with "
                f"averaging. The test is never under 0.9 times. It is least at N = "
                f"{samples[np.minimum(last, averaged).argmin()]:,.0f}.",
            )
        )
    caption = f"Q-learning has the best of {len(_PACES)} steps and starts, in hindsight. {BANDS}"
    return Document(
        "The lecture: plug-in against Q-learning",
        summary=[
            "The lecture calls the plug-in minimax optimal. That is a claim about the worst model, "
            "up to constants; this study tests the stronger reading, model by model."
        ],
        findings=findings,
        figures=[Figure("q-learning", "Errors from the same samples", caption, panels)],
    )


Q_LEARNING = Study("the plug-in against Q-learning on equal samples", _jobs, _read)
