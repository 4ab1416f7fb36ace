"""Answers in plain NumPy that share no code with dynaware.exact."""

import numpy as np
from scipy.special import softmax

import dynaware as dw


def random_kernel(rng, states=5, actions=3, concentration=1.0):
    return rng.dirichlet(np.full(states, concentration), size=(states, actions))


def as_mdp(kernel, rewards, **options):
    return dw.MDP.from_arrays(kernel, rewards, layout="states_first", **options)


def policy_of(parameters, features=None):
    return softmax(parameters if features is None else features @ parameters, axis=1)


def values_of(policy, kernel, rewards, discount):
    chain = np.einsum("sa,sat->st", policy, kernel)
    return np.linalg.solve(np.eye(len(chain)) - discount * chain, (policy * rewards).sum(axis=1))


def optimal_values(kernel, rewards, discount):
    values = np.zeros(len(rewards))
    for _ in range(int(35 / (1 - discount))):
        values = np.max(rewards + discount * kernel @ values, axis=1)
    return values


def visits_of(policy, kernel, start, discount):
    """The series of eq. 3, summed term by term."""
    chain, total = np.einsum("sa,sat->st", policy, kernel), 0
    for step in range(int(35 / (1 - discount))):
        total, start = total + discount**step * start, start @ chain
    return total


def derivative(function, point, step=1e-5):
    """Central differences, with the axes of `point` last."""
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + move) - function(point - move)) / (2 * step) for move in moves]
    return np.stack(slopes, axis=-1).reshape(np.shape(slopes[0]) + point.shape)


def equation_6(parameters, first, second, rewards, start, discount, features=None):
    policy = policy_of(parameters, features)
    action_values = rewards + discount * second @ values_of(policy, second, rewards, discount)
    slopes = derivative(lambda at: policy_of(at, features), parameters)
    visits = visits_of(policy, first, start, discount)
    return np.tensordot(visits[:, None] * action_values, slopes)
