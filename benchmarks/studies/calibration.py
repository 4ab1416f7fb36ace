"""How often compare's intervals cover, and how often it names a winner where there is none.

Beside each stands the usual recipe: a plain percentile bootstrap, and a winner wherever the
bootstrap interval of the difference leaves out zero.

python benchmarks/studies/calibration.py
"""

import numpy as np

from dynaware.studies.statistics import estimate, interquartile_mean, p_value

REPEATS = 1_000
rng = np.random.default_rng(2)

SHAPES = {
    "normal": lambda size: rng.normal(size=size),
    "one run in five fails": lambda size: rng.normal(size=size) - 10 * (rng.random(size) < 0.2),
}


def resampled(scores: np.ndarray) -> np.ndarray:
    return interquartile_mean(scores[rng.integers(len(scores), size=(len(scores), 1_000))])


def covers(low: np.ndarray, high: np.ndarray, truth: float) -> float:
    return float(np.mean((low <= truth) & (truth <= high)))


print("| Returns | Seeds | Coverage | Plain bootstrap | False winners | Plain bootstrap |")
for name, draw in SHAPES.items():
    truth = float(interquartile_mean(draw(2_000_000)))
    for seeds in (3, 5, 10):
        a, b = draw((2, seeds, REPEATS))
        ours, draws = estimate([a]), resampled(a)
        plain = np.quantile(draws, [0.025, 0.975], axis=0)
        difference = np.quantile(draws - resampled(b), [0.025, 0.975], axis=0)
        winners = np.mean([p_value([x], [y]) <= 0.05 for x, y in zip(a.T, b.T, strict=True)])
        rates = covers(ours.low, ours.high, truth), covers(*plain, truth)
        cells = [f"{rate:.1%}" for rate in (*rates, winners, 1 - covers(*difference, 0))]
        print(f"| {name} | {seeds} | {' | '.join(cells)} |")
