"""The Markov chain that a policy makes of an MDP, and where it spends its time."""

from collections.abc import Iterator

import numpy as np

from dynaware.native import kernel
from dynaware.tabular.building import offsets
from dynaware.tabular.planning.graph import Graph
from dynaware.tabular.planning.linear import solve_exactly
from dynaware.tabular.planning.policies import PairPolicy
from dynaware.tabular.planning.problem import Problem, Values, make_problem


def chain_of(problem: Problem, policy: PairPolicy) -> Problem:
    """The problem whose one action in each state follows `policy`.

    Every state has a pair, so its matrix is square: a terminal state ends the episode for nothing.
    """
    weights = policy.probabilities(len(problem.reward))
    states = problem.states
    most = min(int(np.diff(problem.first)[weights > 0].sum()), states * states)
    chain = Problem(
        np.arange(states + 1, dtype=np.int32),
        np.zeros(states + 1, np.int32),
        np.empty(most, np.int32),
        np.empty(most),
        np.zeros(states),
        np.zeros(states),
    )
    size = _mix(problem, weights, chain, np.full(states, -1, np.int32))
    return chain._replace(target=chain.target[:size], probability=chain.probability[:size])


@kernel
def _mix(problem: Problem, weights: np.ndarray, chain: Problem, slot: np.ndarray) -> int:
    first_pair, first, target, probability, ending, reward = problem
    _, new_first, new_target, new_probability, new_ending, new_reward = chain
    size = 0
    for s in range(len(slot)):
        head = size
        if first_pair[s] == first_pair[s + 1]:
            new_ending[s] = 1
        for p in range(first_pair[s], first_pair[s + 1]):
            if weights[p] > 0:
                new_ending[s] += weights[p] * ending[p]
                new_reward[s] += weights[p] * reward[p]
                for k in range(np.uint32(first[p]), np.uint32(first[p + 1])):
                    t = np.uint32(target[k])
                    if slot[t] < head:
                        slot[t], new_target[size], new_probability[size] = size, t, 0.0
                        size += 1
                    new_probability[np.uint32(slot[t])] += weights[p] * probability[k]
        new_first[s + 1] = size
    return size


def timed_values(problem: Problem, policy: PairPolicy, discount: float) -> Iterator[Values]:
    """The values of a policy that changes with time, from its last step back to its first."""
    assert policy.pairs is not None
    rows, values = problem.matrix(), np.zeros(problem.states)
    for taken in policy.pairs[::-1]:
        values = np.where(taken < 0, 0, (problem.reward + discount * (rows @ values))[taken])
        yield values


def timed_visits(
    problem: Problem, policy: PairPolicy, start: Values, discount: float, horizon: int
) -> tuple[Values, np.ndarray]:
    """Discounted visits to states and to pairs within `horizon` steps."""
    forward, owners, present = problem.matrix().T, problem.owners(), start
    to_states, to_pairs = np.zeros(problem.states), np.zeros(len(owners))
    for step in range(horizon):
        flow = present[owners] * policy.probabilities(len(owners), step)
        to_states += present
        to_pairs += flow
        present = discount * (forward @ flow)
    return to_states, to_pairs


def visits(chain: Problem, start: Values, discount: float) -> Values:
    """d = start + gamma P'd. At discount 1, a closed class that is entered gets infinity."""
    if discount < 1:
        return np.maximum(solve_exactly(transposed(chain), discount, start), 0)
    closed = closed_classes(chain)[1]
    counts = solve_exactly(transposed(_stopped(chain, closed)), 1.0, start)
    entered = Graph(transposed(chain)).search_back(start > 0, np.ones(len(start), bool))[1] >= 0
    return np.where(entered, np.where(closed, np.inf, np.maximum(counts, 0)), 0)


def long_run_shares(chain: Problem, start: Values) -> Values:
    """The limit of the mean of start' P^t: each closed class's chance, spread as it settles."""
    classes, closed = closed_classes(chain)
    arrivals = solve_exactly(transposed(_stopped(chain, closed)), 1.0, start)
    return np.bincount(classes, arrivals)[classes] * _stationary(chain, classes, closed)


def bias(chain: Problem) -> Values:
    """The h with g + h = r + P h whose mean in each closed class is 0. Puterman (1994), 8.2."""
    classes, closed = closed_classes(chain)
    shares, transient = _stationary(chain, classes, closed), _stopped(chain, closed)

    def settled(figure: Values) -> Values:
        """The long-run mean of `figure` from each state."""
        return solve_exactly(transient, 1.0, np.bincount(classes, shares * figure)[classes])

    anchors = _anchors(classes, closed)
    excess = np.where(anchors, 0, chain.reward - settled(chain.reward))
    relative = solve_exactly(_stopped(chain, anchors), 1.0, excess)
    return relative - settled(relative)


def closed_classes(chain: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Each state's communicating class, and whether the chain stays in that class for ever."""
    classes = Graph(chain).components(np.ones(chain.states, bool))
    source = np.repeat(classes, np.diff(chain.first))
    closed = np.ones(chain.states, bool)
    closed[source[source != classes[chain.target]]] = False
    closed[classes[chain.ending > 0]] = False
    return classes, closed[classes]


def _anchors(classes: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Marks one state of each closed class."""
    anchors = np.zeros(len(classes), bool)
    anchors[np.unique(classes, return_index=True)[1]] = True
    return anchors & closed


def _stationary(chain: Problem, classes: np.ndarray, closed: np.ndarray) -> Values:
    """Each closed class's stationary distribution, from visits between returns to its anchor."""
    anchors = _anchors(classes, closed)
    leaving = chain.matrix().T @ anchors.astype(float)
    counts = solve_exactly(transposed(_stopped(chain, anchors)), 1.0, leaving)
    counts = np.where(closed, np.maximum(counts, 0), 0)
    return counts / np.where(closed, np.bincount(classes, counts)[classes], 1)


def _stopped(chain: Problem, stop: np.ndarray) -> Problem:
    """The chain that ends on reaching a state marked in `stop`."""
    sizes = np.diff(chain.first)
    kept = np.repeat(~stop, sizes)
    return chain._replace(
        first=offsets(sizes * ~stop),
        target=chain.target[kept],
        probability=chain.probability[kept],
        ending=np.where(stop, 1, chain.ending),
    )


def transposed(chain: Problem) -> Problem:
    return make_problem(chain.first_pair, chain.matrix().T.tocsr(), chain.ending, chain.reward)
