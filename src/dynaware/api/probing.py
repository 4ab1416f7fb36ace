"""`probe`: sample a simulator, keep what was paid for, and learn from it."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dynaware import store
from dynaware.api.counts import save_result
from dynaware.api.simulators import open_simulator, structural_value_range
from dynaware.checks import positive, whole
from dynaware.errors import InputError
from dynaware.formats.counts import COUNTS, Saved, read_counts, stored_ids, write_counts
from dynaware.jobs import Workers
from dynaware.tabular.experience import MOST_SAMPLES, Experience
from dynaware.tabular.learning import Simulator, schedules
from dynaware.tabular.learning.analysis import Question
from dynaware.tabular.learning.guarantees import can_guarantee
from dynaware.tabular.learning.learned import Learned
from dynaware.tabular.learning.questions import ask, declare
from dynaware.tabular.learning.reporting import conclude
from dynaware.tabular.learning.sampling import Sampler, before_sampling
from dynaware.tabular.mdp import END, MDP

_NO_CAP = 2**62

Progress = Callable[[float, float, str], None]


def probe(
    simulator: Any,
    discount: float | None = None,
    *,
    per_pair: int | None = None,
    budget: int | None = None,
    epsilon: float | None = None,
    horizon: int | None = None,
    confidence: float = 0.95,
    reward_range: tuple[float, float] | None = None,
    value_range: tuple[float, float] | None = None,
    start: Any = None,
    minimize: bool | None = None,
    policy: Any = None,
    perturb: float = 0.0,
    seed: int = 0,
    workers: int = 1,
    ray: str | None = None,
    out: store.PathLike | None = None,
    progress: Progress | None = None,
) -> Learned:
    """Learn a policy by sampling `simulator`, and say how far it can be trusted.

    Args:
        simulator: a `Simulator`, an MDP, or the name of one: a model file, a built-in example, a
            Gymnasium toy-text id or `module:name`.
        discount: from 0 to 1. The default is the model's own, or 1 with a horizon.
        per_pair: draw this many samples of every pair.
        budget: draw this many in all, where they matter most. With `epsilon`, a cap.
        epsilon: sample until the policy's start value is certified this close to the best.
        reward_range, start, minimize: in place of the simulator's own.
        value_range: holds every policy's value in every state and step. At discount 1, the
            guarantees need it.
        policy: evaluate this policy, in any form that `evaluate` takes, and sample only its pairs.
            `epsilon` is then the width of the bracket on its start value.
        perturb: plan with noise, uniform from 0 to this, added to each reward (Li et al., 2020).
        workers, ray: processes, or a Ray address, that call a `Simulator`. They change no result.
        out: a folder for the counts, saved as they arrive, and the result. A later call adds to
            the counts; one that repeats an interrupted call draws only what that still lacked.
        progress: called with the samples so far, their goal, and a remark.
    """
    source = open_simulator(simulator, reward_range, minimize)
    blank = declare(before_sampling(source), reward_range, start)
    if value_range is None:
        value_range = structural_value_range(source)
    question = ask(
        blank.space,
        discount=discount,
        horizon=horizon,
        confidence=confidence,
        value_range=value_range,
        policy=policy,
        perturb=perturb,
        seed=seed,
    )
    effort = _checked_effort(per_pair, budget, epsilon)
    if epsilon and not can_guarantee(blank, question.goal):
        missing = "value_range" if blank.reward_range else "reward_range"
        raise InputError(f"epsilon asks for a guarantee, which needs a {missing}. Declare one.")
    if effort.budget and not (out and store.holds_results(out)):
        schedules.check_budget(effort.budget, int(schedules.needed_pairs(blank, question).sum()))
    with Workers(workers, ray) as pool, _folder(out, source) as folder:
        return _run(source, _earlier(folder, blank), question, effort, pool, folder, progress)


class _Effort(NamedTuple):
    per_pair: int | None
    budget: int | None
    epsilon: float | None


def _checked_effort(per_pair: Any, budget: Any, epsilon: Any) -> _Effort:
    if (per_pair is None) == (budget is None and epsilon is None):
        raise InputError(
            "Say how much to sample: either --per-pair N, or --budget N, --epsilon E or both."
        )
    return _Effort(
        None if per_pair is None else whole(per_pair, "per_pair", most=MOST_SAMPLES),
        None if budget is None else whole(budget, "budget", most=_NO_CAP),
        None if epsilon is None else positive(epsilon, "epsilon"),
    )


def _run(
    source: MDP | Simulator,
    earlier: Saved,
    question: Question,
    effort: _Effort,
    pool: Workers,
    folder: Path | None,
    progress: Progress | None,
) -> Learned:
    per_pair, budget, epsilon = effort
    needed, counts = schedules.needed_pairs(earlier.experience, question), earlier.experience.counts
    request = effort._asdict() | {"pairs": _digest(needed)}
    before = earlier.before if earlier.request == request and earlier.before is not None else counts
    if per_pair:
        whole(int(before.max()) + per_pair, "per_pair with the saved counts", most=MOST_SAMPLES)
        budget = per_pair * int(needed.sum())
    total = min(int(before.sum()) + (budget or _NO_CAP), _NO_CAP)
    if question.policy is not None and not counts.any():
        question = dataclasses.replace(question, origin="given_first")
    remark, expected = "", total

    def save(experience: Experience, rounds: int) -> None:
        assert folder is not None
        write_counts(folder, Saved(experience, rounds, request, before))

    def report(samples: int, error: float | None = None) -> None:
        nonlocal remark, expected
        if error is not None and epsilon:
            remark = f"certified within {error:.3g}"
            expected = int(min(total, samples * np.clip(error / epsilon, 1, 1e9) ** 2))
        if progress:
            progress(samples, max(expected, samples), remark)

    saving = save if folder else None
    sampler = Sampler(
        source, earlier.experience, question.seed, earlier.rounds, pool, saving, report
    )
    if per_pair:
        sampler.draw(np.maximum(before + per_pair * needed - counts, 0))
    elif epsilon:
        schedules.certify(sampler, question, epsilon, total, report)
    else:
        schedules.spend(sampler, question, total)
        question = dataclasses.replace(question, wary=True)

    # Whoever adds to earlier counts may have looked at them first.
    experience = dataclasses.replace(sampler.experience, fixed=bool(per_pair) and not before.any())
    notes = [f"Includes {before.sum():,} samples saved in {folder}."] if before.any() else []
    learned = conclude(experience, question, epsilon, notes)
    if folder:
        save_result(folder, learned, sampler.rounds)
    return learned


@contextmanager
def _folder(out: store.PathLike | None, source: MDP | Simulator) -> Iterator[Path | None]:
    """The locked folder `out`, new or of the same model."""
    if out is None:
        yield None
        return
    # A function may be mended between calls, so only a known model has a fingerprint.
    model = _digest(*source.outcomes) if isinstance(source, MDP) else None
    if not store.holds_results(out):
        store.create_folder(out, "probe", model=model)
    elif store.open_folder(out, "probe").get("model") != model:
        raise _other_simulator(Path(out))
    with store.sole_writer(Path(out)):
        yield Path(out)


def _earlier(folder: Path | None, blank: Experience) -> Saved:
    """The counts that `folder` holds, under the declarations of `blank`."""
    if folder is None or not (folder / COUNTS).exists():
        return Saved(blank)
    saved = read_counts(folder)
    cells, then, now = saved.experience.cells, saved.experience.space, blank.space
    if _shape(then) != _shape(now) or (not blank.may_end and (cells.next_state == END).any()):
        raise _other_simulator(folder)
    return saved._replace(experience=declare(blank.with_cells(cells), None))


def _shape(space: MDP) -> tuple[Any, ...]:
    pairs = _digest(space.first_pair, space.pair_action)
    return stored_ids(space.states), stored_ids(space.actions), pairs


def _other_simulator(folder: Path) -> InputError:
    return InputError(f"{folder} holds samples of another simulator. Choose another --out.")


def _digest(*arrays: np.ndarray) -> str:
    """The same for equal numbers in any type, and across rounding in the last bits."""
    return hashlib.sha256(b"".join(a.astype("<f4").tobytes() for a in arrays)).hexdigest()
