"""The same updates however they are compiled: afresh, from a kept trace, or for many seeds."""

import jax
import numpy as np
import pytest
from toy_envs import PendulumShaped

import dynaware as dw
from dynaware.deep import lockstep, programs

SMALL = {"steps": 100, "planner_depth": 0, "model_depth": 0, "actor_delay": 1, "eval_episodes": 1}


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    monkeypatch.setattr(programs, "_compiled", {})
    yield tmp_path
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_kept_trace_is_used_and_a_damaged_one_replaced(own_cache, monkeypatch):
    traced, trace = [], programs._on_leaves
    monkeypatch.setattr(programs, "_on_leaves", lambda *x: traced.append(1) or trace(*x))

    def train(**settings):
        programs._compiled.clear()  # As in a new process.
        return dw.train(PendulumShaped(), loss="none", **SMALL | settings).final_return, len(traced)

    first, _ = train()
    assert train() == (first, 1)
    (path,) = own_cache.glob("dynaware-*")
    path.write_bytes(path.read_bytes()[:-100])
    assert train() == (first, 2) == train()
    assert train(averaging=1)[0] != first and len(traced) == 3


def test_seeds_in_one_batch_give_their_own_results_and_outlive_a_failure(monkeypatch):
    class Fragile(PendulumShaped):
        def reset(self, *, seed=None, options=None):
            if seed == doomed:
                raise ValueError("broken")
            return super().reset(seed=seed)

    doomed = dw.deep.acting.episode_seed(1, 0)
    sizes, batched = [], lockstep._run_stretches
    monkeypatch.setattr(
        lockstep,
        "_run_stretches",
        lambda plan, each: sizes.append(len(each)) or batched(plan, each),
    )
    monkeypatch.setattr("dynaware.studies.runner.has_gpu", lambda: True)
    compared = dw.compare(lambda: Fragile(), seeds=3, **SMALL)
    assert set(sizes) == {2} and len(compared.failures) == 1
    alone = [dw.train(PendulumShaped(), seed=seed, **SMALL).final_return for seed in (0, 2)]
    together = [run["final_return"] for run in compared.runs[::2]]
    np.testing.assert_allclose(together, alone, rtol=1e-3)  # Sums are taken in another order.
