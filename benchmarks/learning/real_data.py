"""Public logs against their known answers, and the cautious policy on ICU-Sepsis.

    python benchmarks/learning/real_data.py DATA cautious.json

DATA holds aa228/{small,medium,large}.csv.gz (github.com/sisl/AA228-CS238-Student),
rust-bus/buses.csv (github.com/floswald/Zurcher.jl) and icu-sepsis/dynamics.npz.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from testbed import Logger, icu_sepsis, remembered, true_values

import dynaware as dw
from dynaware.tabular.planning import PairPolicy

# The maximum-likelihood model at 0.95, by policy iteration: values, their mean, pairs seen.
AA228 = {
    "small": ({1: 25.369620, 100: 29.920357, 47: 60.697111}, 36.913127, 400),
    "medium": ({643: 4323.826543, 49252: 46352.308447, 29963: 194951.25}, 5961.570753, 46_404),
    "large": ({150101: 666.497259, 302020: 706.239647, 301012: 994.769659}, 597.007622, 4497),
}


def check_logs(data):
    for name, (values, mean, pairs) in AA228.items():
        learned = dw.learn_from_log(data / "aa228" / f"{name}.csv.gz", 0.95)
        found = learned.values[np.searchsorted(learned.states, list(values))]
        error = np.abs([*(found - list(values.values())), learned.values.mean() - mean]).max()
        print(f"AA228 {name}: largest error {error:.1e}, {learned.mdp.num_pairs:,} pairs seen")
        assert error < 1e-6 and learned.mdp.num_pairs == pairs

    log = dw.read_log(
        data / "rust-bus" / "buses.csv",
        columns="episode=1,action=5,state=7",
        bins=5000,
        late_action=True,
        reward=lambda miles, replaced: -10 if replaced else -0.0026 * miles,
    )
    found = log.samples, log.model.num_pairs, log.counts[log.space.pair_action == 1].sum()
    print("Buses: {:,} transitions, {} pairs, {} replacements".format(*found))
    assert found == (8156, 116, 60) and log.space.states.max() == 77
    assert np.isfinite(dw.learn_from_log(log, 0.9999, reward_range=(-10, 0)).policy_low).all()


def cautious_gains(mdp, expert, episodes, seeds):
    """For each log: the true gain over the expert, and whether the gain's interval held it."""
    logger, rows = Logger(mdp, expert, length=1000), []
    baseline = dw.evaluate(mdp, PairPolicy(weights=expert)).values
    for seed in seeds:
        log = logger.draw(episodes, np.random.default_rng(seed))
        learned = dw.learn_from_log(log, 1.0, cautious=True, seed=seed)
        # Where the log has no data the policy says nothing, and acts at random here.
        where = np.searchsorted(mdp.states, learned.states)
        gains = true_values(mdp, learned) - baseline[where]
        low, high = learned.gain_interval
        rows.append([float(mdp.start[where] @ gains), bool(low <= learned.start @ gains <= high)])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results")
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=100_000)
    args = parser.parse_args()
    check_logs(args.data)
    mdp, expert = icu_sepsis(args.data)
    seeds = range(args.first_seed, args.first_seed + args.repeats)
    for episodes in (1000, 10_000, 100_000):
        run = partial(cautious_gains, mdp, expert, episodes, seeds)
        gain, covered = np.array(remembered(args.results, str((episodes, seeds)), run)).T
        print(
            f"ICU-Sepsis, {episodes:>7,} episodes: mean gain {gain.mean():+.4f}, least "
            f"{gain.min():+.4f}, over 0.005 worse in {(gain < -0.005).mean():.1%}, "
            f"interval held in {covered.mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
