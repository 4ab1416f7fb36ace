"""Planners: each improves a policy from real and imagined transitions."""

import numpy as np

from dynaware.deep.config import TrainConfig
from dynaware.deep.networks import network
from dynaware.deep.planners.base import Planner
from dynaware.deep.planners.ddpg import NOISE_STD, ddpg
from dynaware.deep.planners.reinforce import LEAST_STD, reinforce
from dynaware.deep.planners.sac import sac
from dynaware.deep.policies import Deterministic, Gaussian, Policy, Softmax
from dynaware.envs.spaces import Spaces

PLANNERS = {"sac": sac, "ddpg": ddpg, "reinforce": reinforce}


def new_policy(config: TrainConfig, spaces: Spaces, rng: np.random.Generator) -> Policy:
    gaussian = not spaces.discrete and config.planner != "ddpg"
    hidden = [config.actor_width] * config.planner_depth
    net = network(rng, [spaces.obs_size, *hidden, spaces.action_size * (1 + gaussian)], gain=0.1)
    if gaussian:
        return Gaussian(net, LEAST_STD) if config.planner == "reinforce" else Gaussian(net)
    return Softmax(net) if spaces.discrete else Deterministic(net, NOISE_STD)


def new_planner(config: TrainConfig, spaces: Spaces, rng: np.random.Generator) -> Planner:
    return PLANNERS[config.planner](config, spaces, rng, new_policy(config, spaces, rng))
