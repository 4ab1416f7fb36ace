"""`reproduce`: run one of the papers' experiments, and say whether its claims held."""

import dataclasses
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dynaware import __version__, store
from dynaware.errors import InputError, unknown
from dynaware.jobs import Workers
from dynaware.report.document import PAGE, Document, Finding, Table
from dynaware.results import UNLISTED, Result
from dynaware.studies import folders
from dynaware.studies.runner import Batch, Progress, run_batch
from dynaware.studies.study import Scale, Size, Study, verdict


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Result):
    """`document` holds the numbers behind each figure."""

    study: str
    scale: Scale
    title: str
    findings: Sequence[Finding]
    jobs: int
    failures: dict[str, str]
    reused: int
    report: Path | None
    document: Document = field(metadata=UNLISTED)

    def columns(self) -> dict[str, Any]:
        return Table.from_rows("", "", "", list(map(vars, self.findings))).columns

    def summary(self) -> str:
        fill = textwrap.TextWrapper(96, break_on_hyphens=False).fill
        lines = [f"{self.title} ({self.scale} scale)", ""]
        for finding in self.findings:
            lines.append(fill(f"{finding.verdict.capitalize()}: {finding.claim}"))
            lines += [textwrap.indent(fill(finding.evidence), "  "), ""]
        return "\n".join(lines + folders.closing_lines(self.failures, self.reused, self.report))


@dataclass(frozen=True, repr=False)
class Forecast(Result):
    """What a study would cost from the beginning, on a recent server core."""

    study: str
    scale: Scale
    jobs: int
    core_seconds: float

    def summary(self) -> str:
        unit, length = next(
            (unit, length)
            for unit, length in (("hours", 3600), ("minutes", 60), ("seconds", 1))
            if self.core_seconds >= 2 * length or length == 1
        )
        return (
            f"{self.study} at {self.scale} scale has {self.jobs:,} job{'s' * (self.jobs > 1)}: "
            f"roughly {max(self.core_seconds / length, 2):,.0f} {unit} of one core, to be shared "
            "among the workers."
        )


def studies() -> dict[str, Study]:
    # Loaded late: a comparison and its workers need none of the tabular code.
    from dynaware.studies.catalogue import STUDIES

    return STUDIES


def reproduce(
    study: str,
    scale: Scale = "quick",
    *,
    seeds: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    out: store.PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Reproduction:
    """Run `study`, one of those that `dynaware reproduce` lists.

    Args:
        scale: "smoke" (seconds, and no verdicts), "quick" or "paper".
        seeds, steps: in place of the scale's own. `seed` is the first seed.
        out: a folder for the jobs and the report. Given again, finished jobs are not repeated.
        workers: processes to use, by default one a core; or `ray`, the address of a cluster.
        progress: called with (work done, all work, a note).
    """
    size = Size(scale, seeds, seed, steps)
    chosen = _chosen(study, size)
    jobs = chosen.jobs(size)
    with Workers(workers, ray) as pool, folders.opened(out, "study", study=study) as folder:
        batch = run_batch(jobs, pool, folder and folder / "jobs", progress)
        document = _document(study, size, batch)
        about = study, scale, document.title, document.findings, len(jobs)
        result = Reproduction(
            *about, batch.failures, batch.reused, folder and folder / PAGE, document
        )
        if folder is not None:
            folders.save(folder, result, document)
    return result


def forecast(study: str, size: Size) -> Forecast:
    jobs = _chosen(study, size).jobs(size)
    return Forecast(study, size.scale, len(jobs), sum(job.seconds for job in jobs))


def _chosen(name: str, size: Size) -> Study:
    if name not in studies():
        raise unknown("study", name, studies())
    study = studies()[name]
    if not study.trains and size.steps is not None:
        raise InputError(f"{name} trains no network, so it has no steps. Leave out --steps.")
    if not study.trains and size.seed_count == 1:
        raise InputError("One seed gives no interval. Give --seeds 2 or more.")
    return study


def _document(name: str, size: Size, batch: Batch) -> Document:
    study, warnings = studies()[name], folders.failure_lines(batch.failures)
    readable = study.trains or not batch.failures
    document = study.read(size, batch) if readable else Document(f"{name} is incomplete")
    findings = document.findings
    if size.scale == "smoke":
        warnings.append("A smoke run only shows that the study runs. It gives no verdicts.")
        findings = [dataclasses.replace(f, verdict=verdict(False, False)) for f in findings]
    changed = {"seeds": size.seed_count, "seed": size.first_seed or None, "steps": size.steps}
    flags = "".join(f" --{flag} {value}" for flag, value in changed.items() if value is not None)
    facts = {"command": f"dynaware reproduce {name} --scale {size.scale}{flags}"} | document.facts
    if seeds := sum(len(record.get("trials", ())) for record in batch.records.values()):
        facts["seeds"] = seeds
    facts["dynaware"] = __version__
    return dataclasses.replace(document, findings=findings, warnings=warnings, facts=facts)
