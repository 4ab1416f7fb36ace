"""Compare the model losses at limited capacity, with default settings.

python benchmarks/exact/regret.py
"""

import dataclasses

import numpy as np

import dynaware as dw
from dynaware.tabular.learning.sampling import sample_model
from dynaware.tabular.mdp import MDP

SEEDS = range(20, 25)
LOSSES = ("paml", "vaml", "kl")


def paid_by_action(seed: int) -> MDP:
    """The clocked Garnet with a reward for each pair, where greed alone does well."""
    base = dataclasses.replace(dw.examples.garnet(10, 4, 3, seed), discount=0.9)
    return dw.exact.with_cycle(base, 20)


def main() -> None:
    for loss in LOSSES:
        run = dw.exact.train(dw.examples.three_state(), loss=loss, max_norm=1)
        print(f"three-state, norm 1, {loss}: return {run.final_return:.4f}")
    for make in (dw.exact.clocked_garnet, paid_by_action):
        for per_pair in (None, 100):
            regrets: dict[str, list[float]] = {name: [] for name in (*LOSSES, "uniform")}
            for seed in SEEDS:
                mdp, data = make(seed), None
                if per_pair:
                    counts = np.full(mdp.num_pairs, per_pair)
                    data = sample_model(mdp, counts, np.random.default_rng(seed))
                for loss in LOSSES:
                    run = dw.exact.train(mdp, data=data, loss=loss, rank=4, seed=seed)
                    regrets[loss].append(run.regret)
                regrets["uniform"].append(run.optimal_return - run.returns[0])
            print(f"{make.__name__}, rank 4, {per_pair or 'no'} samples a pair: mean regret")
            for name, found in regrets.items():
                print(f"  {name:8}{np.mean(found):.3f}  ({min(found):.3f} to {max(found):.3f})")


if __name__ == "__main__":
    main()
