"""The guaranteed bracket against Hoeffding's bound and the trivial range, and the policy's floor.

python benchmarks/learning/widths.py
"""

import numpy as np
from testbed import REFERENCE, true_values

import dynaware as dw
from dynaware.tabular.learning.budgets import hoeffding_error


def measure(mdp, per_pair, seed):
    """Each figure is that of the worst state. Hoeffding's bound is a half width too."""
    learned = dw.probe(mdp, per_pair=per_pair, seed=seed)
    width, span = learned.optimal_high - learned.optimal_low, np.ptp(mdp.reward_range)
    hoeffding = hoeffding_error(mdp.num_pairs, per_pair, mdp.discount, span)
    shortfall = true_values(mdp, learned) - learned.policy_low
    return {
        "half width": width.max() / 2,
        "Hoeffding": hoeffding,
        "times narrower": 2 * hoeffding / width.max(),
        "share of trivial range": width.max() * (1 - mdp.discount) / span,
        "floor, in widths": (shortfall / width)[width > 0].max(),
    }


if __name__ == "__main__":
    for name, make in REFERENCE.items():
        mdp = make()
        # The lecture takes each pair's mean reward as known, which narrows its bound threefold.
        known = {f"{name}, mean rewards": mdp.with_rewards(mdp.rewards)} if "lake" in name else {}
        for label, model in ({name: mdp} | known).items():
            for per_pair in (1000, 100_000):
                rows = [measure(model, per_pair, seed) for seed in range(100_000, 100_020)]
                spans = {key: [row[key] for row in rows] for key in rows[0]}
                shown = [f"{key} {min(x):.3g}-{max(x):.3g}" for key, x in spans.items()]
                print(f"{label:30}{per_pair:>8,}", *shown, sep="  ")
