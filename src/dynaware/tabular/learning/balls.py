"""Confidence sets for one step: Kullback-Leibler balls around each pair's samples.

docs/guarantees.md proves each radius. `risk` is the chance that any pair's ball fails.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import gammaln

from dynaware.native import vector_kernel
from dynaware.tabular.building import offsets
from dynaware.tabular.experience import MOST_SAMPLES, Experience
from dynaware.tabular.mdp import END, MDP
from dynaware.tabular.planning.problem import Problem

_DIGITS = 4  # A checkpoint is a count with at most this many significant binary digits.
_CHECKPOINTS = 2 ** (_DIGITS - 1) * (MOST_SAMPLES.bit_length() - _DIGITS + 1)
_HARMONIC = 1 + 31 * np.log(2)  # At least the sum of 1 / k over as many pairs as can be numbered.


class Ball(NamedTuple):
    """For each pair, the distributions q with KL(weight || q) <= radius.

    Pair p owns atoms `first[p]:first[p + 1]`. Mass that q keeps off the atoms earns no less than
    `worst_reward`, and may go anywhere.
    """

    first: Int[np.ndarray, "pairs+1"]
    next_state: Int[np.ndarray, "atoms"]
    weight: Float[np.ndarray, "atoms"]
    reward: Float[np.ndarray, "atoms"]
    radius: Float[np.ndarray, "pairs"]
    worst_reward: Float[np.ndarray, "pairs"]


def fixed_function_ball(experience: Experience, risk: float) -> Ball:
    """Bounds E[r + gamma V(s')] from below, for one V that does not depend on the samples.

    The radius is log(1 / risk) / n for a fixed n. Where n may depend on the samples, it is
    (1 + log(checkpoints / risk)) / m, with m the last checkpoint up to n.
    """
    assert experience.reward_range is not None
    counts, level = np.maximum(experience.counts, 1), _level(experience, risk)
    if not experience.fixed:
        dropped = np.maximum(np.frexp(counts)[1] - _DIGITS, 0)
        counts, level = counts >> dropped << dropped, level + 1 + np.log(_CHECKPOINTS)
    worst = np.full(len(counts), experience.reward_range[0])
    return Ball(*_atoms(experience), level / counts, worst)


def next_state_ball(experience: Experience, risk: float) -> Ball:
    """Holds the true distribution of the next state, at all counts at once; its rewards are 0.

    The first sample of each next state pays for naming it, so the atoms weigh `samples - 1` and
    the radius does not depend on the number of states.
    """
    cells, counts, pairs = experience.cells, experience.counts, experience.space.num_pairs
    distinct = np.diff(experience.first_cell)
    total = np.maximum(counts - distinct, 1)
    repeated = cells.samples > 1
    pair, repeats = cells.pair[repeated], cells.samples[repeated] - 1.0
    weight = repeats / total[pair]
    # The concentration of the Chinese restaurant process; any whole number is valid.
    alpha = np.maximum(np.round(distinct / np.log(2 + counts / np.maximum(distinct, 1))), 1)
    regret = (
        np.bincount(pair, repeats * np.log(weight) - gammaln(repeats + 1), pairs)
        + gammaln(counts + alpha)
        - gammaln(alpha)
        - distinct * np.log(alpha)
        + np.log(alpha * (alpha + 1))
        + 1e-13 * counts  # Covers rounding: the terms above are near n log n, and cancel.
    )
    radius = (_level(experience, risk) + regret) / total
    atoms = offsets(repeated)[experience.first_cell], cells.next_state[repeated], weight
    return Ball(*atoms, np.zeros(len(weight)), radius, np.zeros(pairs))


def with_rewards(moves: Ball, experience: Experience, risk: float) -> Ball:
    """From `next_state_ball`, a ball that bounds E[r + gamma V(s')] for all V at once.

    Where the next state has always fixed the reward, the same radius holds for the two together.
    Other pairs earn a lower bound on their mean reward, which takes `risk`.
    """
    assert experience.reward_range is not None
    cells, repeated = experience.cells, experience.cells.samples > 1
    reward, worst = cells.mean[repeated], np.full(len(moves.radius), experience.reward_range[0])
    noisy = experience.average(cells.most > cells.least) > 0
    if noisy.any():
        pairs, nothing = np.flatnonzero(noisy), np.zeros(experience.space.num_states)
        ball = fixed_function_ball(experience, risk)
        worst[pairs] = Backup(ball)(pairs, nothing, 0.0)[pairs]
        reward = np.where(noisy[cells.pair], worst[cells.pair], cells.mean)[repeated]
    return moves._replace(reward=reward, worst_reward=worst)


def _level(experience: Experience, risk: float) -> float:
    """log(1 / one pair's risk). A log's pairs are not known beforehand: the kth gets 1 / k."""
    pairs: float = max(int(np.count_nonzero(experience.counts)), 1)
    if not experience.fixed:
        pairs = pairs * _HARMONIC if experience.logged else experience.space.num_pairs
    return float(np.log(pairs / risk))


def _atoms(experience: Experience) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The cells as atoms. One with varied rewards becomes two, with the same mean and variance.

    With one of the two at the least reward, no rewards of those moments have a lower mean log.
    """
    cells, share = experience.cells, experience.frequency
    rise, variance = cells.mean - cells.least, cells.scatter / cells.samples
    split = (rise > 0) & (variance > 0)
    if not split.any():
        return experience.first_cell, cells.next_state, share, cells.mean
    starts = offsets(1 + split)
    next_state, weight, reward = (
        np.repeat(column, 1 + split) for column in (cells.next_state, share, cells.mean)
    )
    at, rise, variance = starts[:-1][split], rise[split], variance[split]
    weight[at] *= variance / (variance + rise**2)
    weight[at + 1] *= rise**2 / (variance + rise**2)
    reward[at] = cells.least[split]
    reward[at + 1] += variance / rise
    return starts[experience.first_cell], next_state, weight, reward


class Backup:
    """The least E_q[r + V(s')] over a ball. Keeps the worst q found, and starts from it again."""

    def __init__(self, ball: Ball) -> None:
        self.ball = ball
        self.worst_weight = np.zeros(len(ball.weight))
        self.stray = np.zeros(len(ball.radius))  # The mass that the worst q keeps off the atoms.
        self._depth = np.zeros(len(ball.radius))

    def __call__(
        self, pairs: np.ndarray, values: Float[np.ndarray, "states"], worst_value: float
    ) -> Float[np.ndarray, "pairs"]:
        """Back up `pairs`, leaving 0 for the others. No next state is below `worst_value`."""
        result = np.zeros(len(self.stray))
        outputs = self._depth, self.worst_weight, self.stray, result
        # The appended 0 is what END, being -1, looks up.
        _sweep(*self.ball, pairs, np.append(values, 0.0), float(worst_value), *outputs)
        return result

    def worst_case(self, space: MDP, worst_state: int) -> Problem:
        """The dynamics of the last backup, with the stray mass sent to `worst_state` or END."""
        ball, pairs = self.ball, len(self.stray)
        first = (ball.first + np.arange(pairs + 1)).astype(np.int32)
        target = np.insert(ball.next_state, ball.first[1:], worst_state)
        mass, ends = np.insert(self.worst_weight, ball.first[1:], self.stray), target == END
        ending = np.add.reduceat(mass * ends, first[:-1])
        rows = offsets(~ends)[first], target[~ends], mass[~ends]
        return Problem(space.first_pair, *rows, ending, np.zeros(pairs))


@vector_kernel
def _sweep(
    first: np.ndarray,
    next_state: np.ndarray,
    weight: np.ndarray,
    reward: np.ndarray,
    radius: np.ndarray,
    worst_reward: np.ndarray,
    pairs: np.ndarray,
    values: np.ndarray,
    worst_value: float,
    depths: np.ndarray,
    worst_weight: np.ndarray,
    stray: np.ndarray,
    result: np.ndarray,
) -> None:
    """Maximise mu + exp(sum of w log(x - mu) - radius) over mu <= the worst outcome.

    Any such mu gives a valid bound, so the search only sharpens it. The search is Newton's method
    on the log of `depth`, the distance from mu up to the least atom, inside a bracket.
    """
    centred = worst_weight  # Holds x - mean until the pair is done.
    for pair in pairs:
        begin, end = first[pair], first[pair + 1]
        worst, mean, least = worst_reward[pair] + worst_value, 0.0, np.inf
        if begin == end:
            result[pair], stray[pair] = worst, 1.0
            continue
        for atom in range(begin, end):
            centred[atom] = reward[atom] + values[next_state[atom]]
            least = min(least, centred[atom])
        for atom in range(begin, end):
            centred[atom] -= least
            mean += weight[atom] * centred[atom]
        variance = 0.0
        for atom in range(begin, end):
            centred[atom] -= mean
            variance += weight[atom] * centred[atom] ** 2
        shallowest = max(least - worst, 1e-12 * mean, 1e-150)
        depth = depths[pair] or np.sqrt(variance / (2 * radius[pair]))
        depth, low, high = max(depth, shallowest), 0.0, np.inf
        for _ in range(60):
            scale, log_mean, inverse, square = 1 / (mean + depth), 0.0, 0.0, 0.0
            small = variance * scale**2 < 1e-3
            for atom in range(begin, end):
                step = scale * centred[atom]
                ratio = step / (1 + step)
                inverse += weight[atom] * step * ratio
                square += weight[atom] * ratio**2
                if small and abs(step) < 0.05:  # log(1 + x) - x, by the series of artanh.
                    t = step / (2 + step)
                    series = 2 * t * t * (1 / 3 + t * t * (1 / 5 + t * t * (1 / 7 + t * t / 9)))
                    log_mean += weight[atom] * t * (series - step)
                else:
                    log_mean += weight[atom] * (np.log1p(step) - step)
            divergence = log_mean + np.log1p(inverse)
            if divergence > radius[pair]:
                low = depth
            else:
                high = depth
            if high == shallowest or abs(divergence / radius[pair] - 1) < 1e-5:
                break
            slope = depth * scale * (square - inverse**2) / (1 + inverse) / divergence
            guess = depth * np.exp(np.log(divergence / radius[pair]) / slope)
            if not low < guess < high:
                guess = np.sqrt(low * high) if high < np.inf else 4 * low
            depth = max(guess, shallowest)
        depths[pair] = depth
        result[pair] = least + mean + np.expm1(log_mean - radius[pair]) / scale
        kept = min(np.exp(divergence - radius[pair]), 1.0) if high == shallowest else 1.0
        stray[pair] = 1 - kept
        for atom in range(begin, end):
            worst_weight[atom] = kept * weight[atom] / (1 + scale * centred[atom]) / (1 + inverse)
