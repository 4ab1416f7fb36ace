"""Runs QuantEcon, mdpsolver and Storm on one model. compare.py calls it in the peers' environment.

    python peers.py MODEL.npz [SETTINGS_JSON]

Without settings, it tries every method of every peer by CPU time on one thread, and prints each
peer's best. With them, it times those by the clock, on all cores. Either way a run counts only
if its values are within ACCURACY of the reference. Building a peer's model is timed apart.
"""

import json
import multiprocessing
import signal
import sys
import time
from functools import cache, partial

import numpy as np
from scipy import sparse

ACCURACY = 1e-6
LONGEST = 12.0
"""CPU seconds for one solve in the search; later, three times the best so far."""


class Model:
    """Rows sum to 1: endings lead to one more state, which absorbs and pays nothing."""

    def __init__(self, path):
        with np.load(path) as file:
            self.owner, self.rewards, self.right = file["owner"], file["rewards"], file["right"]
            self.discount, self.states = float(file["discount"]), int(self.owner[-1]) + 1
            rows = file["data"], file["indices"], file["indptr"]
        self.P = sparse.csr_matrix(rows, shape=(len(self.owner), self.states))
        self.first_pair = np.searchsorted(self.owner, np.arange(self.states + 1))


def quantecon(model):
    """Yields (method, build), where build() returns solve(tolerance), which returns a getter."""
    from quantecon.markov import DiscreteDP

    action = np.arange(len(model.owner)) - model.first_pair[model.owner]
    forms = {"sparse": model.P}
    if model.P.nnz > 0.05 * np.prod(model.P.shape):
        forms = {"dense": model.P.toarray(), **forms}

    def build(form, method, sweeps):
        program = DiscreteDP(model.rewards, forms[form], model.discount, model.owner, action)

        def solve(tolerance):
            # Its values are within epsilon / 2.
            result = program.solve(method, epsilon=2 * tolerance, max_iter=10**7, k=sweeps)
            return lambda: result.v

        return solve

    for form in forms if model.discount < 1 else []:
        P = sparse.eye(2, format="csr") if form == "sparse" else np.eye(2)
        for method in ("mpi", "pi", "vi"):  # Compile its kernels.
            DiscreteDP(np.ones(2), P, 0.5, [0, 1], [0, 0]).solve(method)
        for method, sweeps in [
            *(("mpi", k) for k in (20, 100, 5, 10, 50, 300, 1000)),
            ("pi", 0),
            ("vi", 0),
        ]:
            yield f"{form} {method} {sweeps or ''}".strip(), partial(build, form, method, sweeps)


def mdpsolver(model, parallel=False):
    import mdpsolver as library

    @cache
    def lists():
        def by_state(items):
            return [
                items[a:b] for a, b in zip(model.first_pair, model.first_pair[1:], strict=False)
            ]

        def by_pair(array):
            return [row.tolist() for row in np.split(array, model.P.indptr[1:-1])]

        return {
            "rewards": by_state(model.rewards.tolist()),
            "tranMatProbs": by_state(by_pair(model.P.data)),
            "tranMatColumns": by_state(by_pair(model.P.indices)),
        }

    def build(algorithm, update, sweeps):
        solver = library.model()  # A new one each time, or it would start from its last answer.
        solver.mdp(discount=model.discount, **lists())

        def solve(tolerance):
            solver.solve(
                algorithm,
                tolerance,
                update,
                parIterLim=sweeps,
                makeFinalCheck=False,
                parallel=parallel,
            )
            return solver.getValueVector

        return solve

    methods = [("mpi", update, k) for update in ("standard", "gs") for k in (100, 10, 1000)]
    methods += [(name, update, 100) for name in ("vi", "pi") for update in ("standard", "gs")]
    for method in methods if model.discount < 1 else []:
        yield " ".join(map(str, method)), partial(build, *method)


def storm(model):
    """Storm gets the discount in two ways: in its formula, and as a chance of stopping.

    In the second, absorbing states that pay nothing are goals too, as a Storm user would have it.
    It is not asked for a policy, nor for a bound.
    """
    import stormpy
    from stormpy import environments, models

    sign = -1 if model.rewards.max() <= 0 else 1

    @cache
    def chain(form):
        P, rewards, groups = model.P, sign * model.rewards, model.first_pair[:-1]
        idle = (np.asarray(P[np.arange(len(rewards)), model.owner]).ravel() == 1) & (rewards == 0)
        goals = np.flatnonzero(np.logical_and.reduceat(idle, groups)).tolist()
        if form == "stopping" and model.discount < 1:
            stop = np.full((len(rewards), 1), 1 - model.discount)
            P = sparse.bmat([[model.discount * P, stop], [None, [[1.0]]]], format="csr")
            groups, rewards = np.append(groups, len(rewards)), np.append(rewards, 0)
            goals.append(model.states)
        builder = stormpy.datastructures.SparseMatrixBuilder[float](
            *P.shape, P.nnz, has_custom_row_grouping=True, row_groups=len(groups)
        )
        entries = P.tocoo()
        builder.add_next_values(*(x.tolist() for x in (*entries.coords, entries.data, groups)))
        labels = models.StateLabeling(len(groups))
        for name, states in (("init", [0]), ("goal", goals)):
            labels.add_label(name)
            labels.set_states(name, stormpy.datastructures.BitVector(len(groups), states))
        paid = models.SparseRewardModel[float](optional_state_action_reward_vector=rewards.tolist())
        parts = models.SparseModelComponents[float](builder.build(), labels, {"": paid})
        return models.SparseMdp[float](parts)

    def build(form, method):
        checked = chain(form)
        path = 'F "goal"' if form == "stopping" else f"Cdiscount={model.discount}"
        (formula,) = stormpy.parse_properties(f"R{'min' if sign < 0 else 'max'}=? [{path}]")
        environment = stormpy.Environment()
        options = environment.solver().min_max()
        options.method = getattr(environments.MinMaxMethod, method.upper())
        options.relative_termination_criterion = False

        def solve(tolerance):
            options.precision = precision(tolerance)
            result = stormpy.model_checking(checked, formula, environment=environment)
            return lambda: [sign * result.get_value(state) for state in range(len(model.right))]

        return solve

    precision = cache(stormpy.Rational)
    iterations = ["value_iteration", "optimistic_value_iteration", "sound_value_iteration"]
    for method in [*iterations, "topological", "policy_iteration"]:
        yield f"stopping {method}", partial(build, "stopping", method)
    if model.discount < 1:
        yield "discounted value_iteration", partial(build, "discounted", "value_iteration")


PEERS = {"Storm": storm, "QuantEcon": quantecon, "mdpsolver": mdpsolver}


def fastest(build, tolerance, right, clock, limit=0.0, budget=1.0):
    """The least time of several solves, and the error."""
    times, began = [], clock()
    while not times or (clock() - began < budget and len(times) < 200):
        solve = build()
        signal.setitimer(signal.ITIMER_PROF, limit)  # Its signal ends the process.
        start = clock()
        values = solve(tolerance)
        times.append(clock() - start)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return min(times), float(np.abs(np.asarray(values())[: len(right)] - right).max())


def attempt(build, right, limit, pipe):
    """Tighten the method's own tolerance until its values are accurate."""
    tolerance = ACCURACY
    for _ in range(4):
        seconds, error = fastest(build, tolerance, right, time.thread_time, limit, 0.05)
        if error <= ACCURACY:
            return pipe.send((seconds, tolerance))
        tolerance = max(tolerance * ACCURACY / error * 0.7, 1e-14)


def search(model, order):
    best, limit, fork = {}, LONGEST, multiprocessing.get_context("fork")
    for peer in order:
        for method, build in PEERS[peer](model):
            build()  # So that children share what is cached.
            received, sent = fork.Pipe(False)
            child = fork.Process(target=attempt, args=(build, model.right, limit, sent))
            child.start()
            child.join()
            seconds, tolerance = received.recv() if received.poll() else (np.inf, None)
            print(f"  {peer} {method}: {seconds:.4g} s", file=sys.stderr)
            if seconds < best.get(peer, {"seconds": np.inf})["seconds"]:
                best[peer] = {"method": method, "tolerance": tolerance, "seconds": seconds}
                limit = min(limit, 3 * seconds + 0.05)
    return best


def measure(model, settings):
    found = {}
    for peer, chosen in settings.items():
        variants = [PEERS[peer], *([partial(mdpsolver, parallel=True)] * (peer == "mdpsolver"))]
        for variant in variants:
            builds = []
            while len(builds) < 5 and sum(builds) < 1:  # Afresh each time, with nothing cached.
                build = next(x for name, x in variant(model) if name == chosen["method"])
                start = time.perf_counter()
                build()
                builds.append(time.perf_counter() - start)
            seconds, error = fastest(build, chosen["tolerance"], model.right, time.perf_counter)
            if error <= ACCURACY and seconds < found.get(peer, {"seconds": np.inf})["seconds"]:
                found[peer] = {**chosen, "seconds": seconds, "build": min(builds), "error": error}
    return found


if __name__ == "__main__":
    loaded = Model(sys.argv[1])
    if len(sys.argv) > 2:
        print(json.dumps(measure(loaded, json.loads(sys.argv[2]))))
    else:
        # A quick peer first sets a tight limit for the others. The order changes nothing else.
        mixes = loaded.P.nnz > 4 * len(loaded.owner)
        print(json.dumps(search(loaded, sorted(PEERS, key=lambda x: mixes and x == "Storm"))))
