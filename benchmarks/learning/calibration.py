"""How often the 95% bounds hold, and how wide the approximate interval is.

    python benchmarks/learning/calibration.py calibration.json --repeats 500

Finished settings are kept in the JSON file, so a stopped run resumes.
"""

import argparse
import itertools
from functools import partial

import numpy as np
from testbed import CALIBRATION, Logger, remembered, true_values

import dynaware as dw

DESIGNS = "uniform", "adaptive", "log"
SIZES = 10, 100, 1000, 10_000, 100_000


def trial(mdp, optimal, logger, logged_values, design, per_pair, seed):
    """One repeat: whether each bound held, and the interval's width and the estimate's error."""
    if design == "log":
        log = logger.draw(logger.episodes_for(per_pair), np.random.default_rng(seed))
        learned = dw.learn_from_log(log, mdp.discount, reward_range=mdp.reward_range, seed=seed)
    elif design == "uniform":
        learned = dw.probe(mdp, per_pair=per_pair, seed=seed)
    else:
        learned = dw.probe(mdp, budget=per_pair * mdp.num_pairs, seed=seed)
    where = np.searchsorted(mdp.states, learned.states)
    best, values = optimal[where], true_values(mdp, learned)
    rounding = 1e-9 * np.abs(mdp.rewards).max()  # The error of the true values themselves.
    below = [
        (learned.optimal_low, best),
        (best, learned.optimal_high),
        (learned.policy_low, values),
        (learned.start @ (best - values), learned.regret_bound),
    ]
    truth, (low, high) = learned.start @ values, learned.start_interval
    gain, (least, most) = (
        truth - learned.start @ logged_values[where],
        learned.gain_interval or (0, 0),
    )
    cells, (worst, prize) = learned.experience.cells, mdp.reward_range
    seen = cells.most.max() - cells.least.min()
    return {
        "guaranteed": all(np.all(a <= b + rounding) for a, b in below),
        "approximate": low - rounding <= truth <= high + rounding,
        "gain": least - rounding <= gain <= most + rounding,
        "width": high - low,
        "error": learned.start_value - truth,
        "blind": design == "log" and seen < (prize - worst) / 2,
    }


def study(model, design, per_pair, seeds):
    mdp = CALIBRATION[model]()
    tolerance = 1e-10 * np.abs(mdp.rewards).max()
    optimal = dw.solve(mdp, tolerance=tolerance).values
    logged_values = dw.evaluate(mdp, "uniform", tolerance=tolerance).values
    run = partial(trial, mdp, optimal, Logger(mdp), logged_values, design, per_pair)
    rows = [run(seed) for seed in seeds]
    got = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    blind = got["blind"]

    def rate(name, among):
        return float(got[name][among].mean()) if among.any() else None

    # The narrowest interval around the plug-in estimate that would cover 95% of these repeats.
    needed = 2 * np.quantile(np.abs(got["error"][~blind]), 0.95) if not blind.all() else 0
    return {
        "guaranteed": float(got["guaranteed"].mean()),
        "approximate": rate("approximate", ~blind),
        "gain": rate("gain", ~blind) if design == "log" else None,
        "width / needed": float(np.median(got["width"][~blind]) / needed) if needed else None,
        "never saw the large reward": int(blind.sum()),
        "approximate in those": rate("approximate", blind),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results")
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=100_000)  # Tuning used those below 1,000.
    parser.add_argument("--models", nargs="+", default=list(CALIBRATION))
    parser.add_argument("--designs", nargs="+", default=DESIGNS)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.repeats)
    for setting in itertools.product(args.models, args.designs, args.sizes):
        found = remembered(args.results, str((*setting, seeds)), partial(study, *setting, seeds))
        shown = [f"{name} {figure:.3g}" for name, figure in found.items() if figure is not None]
        print("{:15} {:9} {:>7,}".format(*setting), *shown, sep="  ", flush=True)


if __name__ == "__main__":
    main()
