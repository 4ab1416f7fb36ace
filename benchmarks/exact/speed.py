"""Time one iteration of `dw.exact.train`, after compilation.

python benchmarks/exact/speed.py [--large]
"""

import argparse
import time

import numpy as np

import dynaware as dw
from dynaware.tabular.mdp import MDP


def time_iterations(label: str, mdp: MDP, iterations: int, **settings: object) -> None:
    stamps = [time.perf_counter()]
    dw.exact.train(
        mdp,
        iterations=iterations,
        progress=lambda *_: stamps.append(time.perf_counter()),
        **settings,
    )
    first, *later = np.diff(stamps)
    print(f"{label:44}{1e3 * np.median(later):10.3f} ms   (the first: {first:.1f} s)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="add 2,000 states at full rank")
    large = parser.parse_args().large
    three, clocked = dw.examples.three_state(), dw.exact.clocked_garnet()
    garnet = dw.examples.garnet(2000, 4, 5)
    for loss in ("paml", "kl"):
        paper = {"loss": loss, "preset": "paper", "max_norm": 1}
        time_iterations(f"{loss}, 3 states, the paper's 200 model steps", three, 300, **paper)
        time_iterations(f"{loss}, 200 states, rank 4", clocked, 30, loss=loss, rank=4)
        time_iterations(f"{loss}, 200 states, full rank", clocked, 6, loss=loss)
        time_iterations(f"{loss}, 2,000 states, rank 4", garnet, 4, loss=loss, rank=4)
        if large:
            time_iterations(f"{loss}, 2,000 states, full rank", garnet, 2, loss=loss)


if __name__ == "__main__":
    main()
