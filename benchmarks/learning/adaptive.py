"""Adaptive against uniform sampling: the regret for a budget, and the samples for a certificate.

    python benchmarks/learning/adaptive.py adaptive.json --data DATA

DATA holds icu-sepsis/dynamics.npz; without it, that model is left out.
"""

import argparse
import dataclasses
from functools import partial

import numpy as np
from testbed import REFERENCE, icu_sepsis, remembered, true_values

import dynaware as dw
from dynaware.tabular.learning import schedules
from dynaware.tabular.learning.analysis import Question
from dynaware.tabular.learning.sampling import Sampler, before_sampling, sample_model
from dynaware.tabular.learning.stages import Goal
from dynaware.tabular.planning import PairPolicy


def toy_text(name, discount, **options):
    return dataclasses.replace(dw.MDP.from_gymnasium(name, **options), discount=discount)


# These played no part in tuning the sampler.
LATER = {
    "slippery-cliff": lambda: toy_text("CliffWalking-v1", 0.95, is_slippery=True),
    "rainy-taxi": lambda: toy_text("Taxi-v4", 0.95, is_rainy=True),
    "dense-garnet": lambda: dataclasses.replace(dw.examples.garnet(30, 10, 15, 77), discount=0.99),
}


def regrets(mdp, per_pair, adaptive, seeds):
    """The policies of `probe`, without their evidence. Wariness changes nothing at equal counts."""
    question, best, found = Question(Goal(mdp.discount)), dw.solve(mdp).start_value, []
    for seed in seeds:
        if adaptive:
            sampler = Sampler(mdp, before_sampling(mdp), seed)
            schedules.spend(sampler, question, per_pair * mdp.num_pairs)
            experience = sampler.experience
        else:
            experience = sample_model(mdp, per_pair, np.random.default_rng(seed))
        policy = PairPolicy(
            weights=dataclasses.replace(question, wary=adaptive).choose(experience)[0]
        )
        found.append(max(best - dw.evaluate(mdp, policy).start_value, 0))
    return [float(np.mean(found)), float(np.std(found, ddof=1) / np.sqrt(len(found)))]


def certificates(mdp, seeds):
    """Each seed's epsilon is the one that its own uniform run certifies."""
    best, rows = dw.solve(mdp, tolerance=1e-10).start_value, []
    for seed in seeds:
        uniform = dw.probe(mdp, per_pair=10**6, seed=seed)
        adaptive = dw.probe(mdp, epsilon=uniform.regret_bound, seed=seed)
        held = best - mdp.start @ true_values(mdp, adaptive) <= uniform.regret_bound
        certified = adaptive.status == "certified" and held
        rows.append([uniform.regret_bound, adaptive.samples / uniform.samples, certified])
    epsilon, share, certified = np.array(rows).T
    return [float(x) for x in (np.median(epsilon), np.median(share), share.max(), certified.mean())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results")
    parser.add_argument("--data")
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--sizes", nargs="+", type=int, default=[30, 100, 300])
    parser.add_argument("--models", nargs="+")
    args = parser.parse_args()
    models = (
        REFERENCE | LATER | ({"icu-sepsis": lambda: icu_sepsis(args.data)[0]} if args.data else {})
    )

    def seeds(share=1):
        return range(args.first_seed, args.first_seed + max(args.repeats // share, 2))

    def measure(function, name, *settings):
        key = str((function.__name__, name, *settings))
        return remembered(args.results, key, partial(function, models[name](), *settings))

    print("Mean regret and its standard error")
    for name in args.models or models:
        some = seeds({"icu-sepsis": 25, "rainy-taxi": 4}.get(name, 1))
        for size in args.sizes:
            # The later models are compared at equal samples, the others at half.
            spent = size if name in LATER else size // 2
            uniform = measure(regrets, name, size, False, some)
            adaptive = measure(regrets, name, spent, True, some)
            line = (
                "{:15} uniform {:4} a pair {:.2e} ± {:.1e}   adaptive {:4} a pair {:.2e} ± {:.1e}"
            )
            print(line.format(name, size, *uniform, spent, *adaptive), flush=True)
    print("Samples to certify what 1,000,000 a pair certify, as a share of those")
    for name in [name for name in args.models or REFERENCE if name in REFERENCE]:
        line = (
            "{:15} epsilon {:.2g}  median share {:.2f}  largest {:.2f}  certified and true {:.0%}"
        )
        print(line.format(name, *measure(certificates, name, seeds(10))), flush=True)


if __name__ == "__main__":
    main()
