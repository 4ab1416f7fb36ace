"""`compare`: several methods on several tasks, over seeds, under equal budgets."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import numpy as np

from dynaware import __version__, store
from dynaware.errors import InputError, unknown
from dynaware.jobs import Workers
from dynaware.report.document import PAGE, Document, Table, number
from dynaware.results import UNLISTED, Result
from dynaware.studies import exhibits, folders
from dynaware.studies.grid import Settings, expand
from dynaware.studies.runner import Batch, Progress, run_batch
from dynaware.studies.standings import METRICS, Metric, Pair, Runs, Score, score, standings
from dynaware.studies.statistics import interquartile_mean
from dynaware.studies.study import seed_range
from dynaware.studies.training import Cell, Recipe, distinct, recipes, runs_of, training_jobs

FIRST_TUNING_SEED = 3_000_000_000
"""Above any seed that a comparison can report on."""

_DEFAULTS: dict[str, Any] = {"seeds": 5, "seed": 0, "tune": (), "tune_seeds": 3, "metric": "final"}
_UNSET = ("tasks", "methods", "out", "workers", "ray")


@dataclass(frozen=True)
class Trial:
    """One candidate of a method, on the tuning seeds. `iqm` is NaN if any of its runs failed."""

    task: str
    method: str
    candidate: str
    iqm: float
    chosen: bool


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """`scores` and `pairs` cover each task and then, if there are several, the task "all tasks"."""

    tasks: list[str]
    methods: list[str]
    seeds: list[int]
    metric: Metric
    scores: list[Score]
    pairs: list[Pair]
    runs: list[dict[str, Any]]
    tuning: list[Trial]
    notes: list[str]
    failures: dict[str, str]
    reused: int
    report: Path | None
    document: Document = field(metadata=UNLISTED)

    def columns(self) -> dict[str, Any]:
        return Table.from_rows("", "", "", self.runs).columns

    def summary(self) -> str:
        lines = [_headline(self.metric, self.seeds)]
        width = max(map(len, self.methods))
        for task in dict.fromkeys([s.task for s in self.scores] + [p.task for p in self.pairs]):
            lines += ["", task]
            lines += [
                f"  {s.method:{width}}  {number(s.iqm):>9}  [{number(s.low)}, {number(s.high)}]"
                for s in self.scores
                if s.task == task
            ]
            lines += [f"  {_sentence(pair)}" for pair in self.pairs if pair.task == task]
            chosen = [t for t in self.tuning if t.task == task and t.chosen]
            lines += [f"  {t.method} was tuned to {t.candidate}" for t in chosen]
        closing = [*self.notes, *folders.closing_lines(self.failures, self.reused, self.report)]
        return "\n".join(lines + ["", *closing] * bool(closing))


def compare(
    env: Any = None,
    *,
    tasks: Mapping[str, Settings] | None = None,
    methods: Mapping[str, Settings] | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    tune: str | Sequence[str] | None = None,
    tune_seeds: int | None = None,
    metric: Metric | None = None,
    out: store.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Comparison:
    """Train every combination of `settings`, which are those of `train`, one value or a list each.

    Args:
        env: an id or a factory, a list of them, or a TOML file that holds these same arguments.
        tasks, methods: named groups of settings, for what a grid cannot say.
        seeds, seed: how many seeds (5), and the first (0).
        tune: settings whose values each method chooses among, on `tune_seeds` (3) other seeds.
        metric: "final", the evaluation's return (the default), or "curve", the mean in training.
        out: a folder for the runs and the report. Given again, finished runs are not repeated.
        workers: processes to use, by default one a core; or `ray`, the address of a cluster.
        progress: called with (work done, all work, a note).
    """
    settings.update(tasks=tasks, methods=methods, seeds=seeds, seed=seed, metric=metric)
    settings.update(tune=tune, tune_seeds=tune_seeds, out=out, workers=workers, ray=ray)
    options = arguments(env, settings)
    own = {name: options.pop(name, _DEFAULTS.get(name)) for name in (*_DEFAULTS, *_UNSET)}
    if own["metric"] not in get_args(Metric):
        raise unknown("metric", own["metric"], METRICS)
    reported = seed_range(own["seeds"], own["seed"])
    count = len(seed_range(own["tune_seeds"], 0, "--tune-seeds"))
    held_out = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + count)
    tuned = own["tune"] if isinstance(own["tune"], list | tuple) else [own["tune"]]
    names = [str(name).replace("-", "_") for name in tuned]
    candidates = recipes(expand(options, own["tasks"], own["methods"], names))
    first = {cell: next(iter(each.values())) for cell, each in candidates.items()}
    if own["metric"] == "final" and not all(r.config.eval_episodes for r in first.values()):
        raise InputError("With --eval-episodes 0 there is no final return. Add --metric curve.")
    training_jobs(first, reported)  # Refuses too many runs before any tuning is paid for.

    with (
        Workers(own["workers"], own["ray"]) as pool,
        folders.opened(own["out"], "comparison") as to,
    ):
        trials, tuning = _tune(candidates, held_out, own["metric"], pool, to, progress)
        chosen = first | {
            (t.task, t.method): candidates[t.task, t.method][t.candidate]
            for t in trials
            if t.chosen
        }
        jobs = training_jobs(chosen, reported, keep=to is not None)
        batch = run_batch(distinct(jobs.values()), pool, to and to / "jobs", progress)
        both = Batch({}, tuning.failures | batch.failures, tuning.reused + batch.reused)
        result = _conclude(runs_of(jobs, batch), chosen, reported, own["metric"], trials, both, to)
        if to is not None:
            folders.save(to, result, result.document)
    return result


def arguments(env: Any, given: Settings) -> Settings:
    """What was given, laid over the TOML file if `env` is one."""
    given = {name: value for name, value in given.items() if value is not None}
    source = env[0] if isinstance(env, list | tuple) and len(env) == 1 else env
    if not (isinstance(source, str | os.PathLike) and str(source).lower().endswith(".toml")):
        return {"env": env} | given
    try:
        stored = tomllib.loads(Path(source).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}. Correct it there.") from error
    for name in {"out", "ray"} & stored.keys():
        if not isinstance(stored[name], str):
            raise InputError(f"{source}: {name} is {stored[name]!r}. Give text in quotes.")
    return {name.replace("-", "_"): value for name, value in stored.items()} | given


def _tune(
    candidates: dict[Cell, dict[str, Recipe]],
    seeds: range,
    metric: Metric,
    pool: Workers,
    folder: Path | None,
    progress: Progress | None,
) -> tuple[list[Trial], Batch]:
    open_cells = {cell: each for cell, each in candidates.items() if len(each) > 1}
    if not open_cells:
        return [], Batch({}, {}, 0)
    cells = {(*cell, name): r for cell, each in open_cells.items() for name, r in each.items()}
    jobs = training_jobs(cells, seeds, keep=False)
    told = progress and (lambda done, total, note: progress(done, total, f"tuning: {note}"))
    batch = run_batch(distinct(jobs.values()), pool, folder and folder / "tuning", told)
    trials = []
    for cell, names in open_cells.items():
        scores = np.array(
            [[score(batch.records.get(j.name), metric) for j in jobs[*cell, n]] for n in names]
        )
        means = np.where(np.isnan(scores).any(axis=1), np.nan, interquartile_mean(scores, axis=1))
        best = np.nan_to_num(means, nan=-np.inf).argmax()
        trials += [Trial(*cell, n, float(means[i]), bool(i == best)) for i, n in enumerate(names)]
    return trials, batch


def _headline(metric: Metric, seeds: Sequence[int]) -> str:
    count = f"{len(seeds)} seed{'s' * (len(seeds) > 1)}"
    return f"{METRICS[metric].capitalize()}: interquartile mean of {count}, with its 95% interval."


def _sentence(pair: Pair) -> str:
    subject = pair.verdict if pair.winner else f"{pair.first} and {pair.second}: {pair.verdict}"
    return f"{subject}; P({pair.first} wins) = {pair.probability:.2f}, p = {pair.p_value:.2g}"


def _notes(runs: Runs, chosen: dict[Cell, Recipe], seeds: range, metric: Metric) -> list[str]:
    notes = []
    if len(seeds) < 5:
        notes.append("With fewer than 5 seeds, a task's intervals cover far less than 95%.")
    for task, methods in runs.items():
        updates = {method: chosen[task, method].config.updates_per_step for method in methods}
        free = {updates[m] for m in methods if chosen[task, m].config.loss == "none"}
        if free and (unmatched := [m for m in methods if updates[m] not in free]):
            notes.append(
                f"On {task}, no model-free method makes as many updates a step as "
                f"{unmatched[0]}, so a difference between them may not be the model's doing."
            )
        if any(r and np.isnan(score(r, metric)) for each in methods.values() for r in each):
            notes.append(f"On {task}, some runs finished no episode and count as failed.")
    return notes


def _conclude(
    runs: Runs,
    chosen: dict[Cell, Recipe],
    seeds: range,
    metric: Metric,
    trials: list[Trial],
    batch: Batch,
    folder: Path | None,
) -> Comparison:
    scores, pairs = standings(runs, metric)
    tasks, methods = list(runs), list(next(iter(runs.values())))
    notes, tables = (
        _notes(runs, chosen, seeds, metric),
        exhibits.tables(runs, seeds, scores, pairs, metric),
    )
    if trials:
        caption = "Each candidate's score on seeds that are used for nothing else."
        tables.append(Table.from_rows("tuning", "Tuning", caption, list(map(vars, trials))))
    overall = [pair for pair in pairs if pair.task == pairs[-1].task]
    clear = [f"{_sentence(pair)}." for pair in overall if pair.winner]
    who = " against ".join(methods) if len(methods) < 4 else f"{len(methods)} methods"
    where = tasks[0] if len(tasks) == 1 else f"{len(tasks)} tasks"
    document = Document(
        f"{who} on {where}",
        summary=clear[:10] or [f"{pair.verdict.capitalize()}." for pair in overall[:1]],
        warnings=notes + folders.failure_lines(batch.failures),
        figures=exhibits.figures(runs, scores, metric),
        tables=[*tables, exhibits.settings_table({cell: r.config for cell, r in chosen.items()})],
        facts={"seeds": f"{seeds[0]} to {seeds[-1]}", "dynaware": __version__},
    )
    return Comparison(
        tasks=tasks,
        methods=methods,
        seeds=list(seeds),
        metric=metric,
        scores=scores,
        pairs=pairs,
        runs=exhibits.run_rows(runs, seeds),
        tuning=trials,
        notes=notes,
        failures=batch.failures,
        reused=batch.reused,
        report=folder and folder / PAGE,
        document=document,
    )
