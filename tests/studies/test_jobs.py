import os
import sys
import threading
from functools import partial

import pytest

from dynaware.errors import InputError
from dynaware.importing import user_object
from dynaware.jobs import JobError, Workers, run_jobs


@pytest.fixture(scope="module")
def pool():
    with Workers(2) as workers:
        yield workers


def by_name(outcomes):
    return {outcome.name: outcome for outcome in outcomes}


def test_one_worker_is_this_process_and_keeps_the_order():
    outcomes = list(run_jobs({"b": os.getpid, "a": os.getpid}, workers=1))
    assert [(o.name, o.result()) for o in outcomes] == [("b", os.getpid()), ("a", os.getpid())]


def test_closures_run_in_other_single_threaded_processes(pool):
    jobs = {n: lambda n=n: (n * n, os.getpid(), os.environ["PJRT_NPROC"]) for n in range(5)}
    values = {o.name: o.result() for o in pool.run(jobs)}
    assert {n: value[0] for n, value in values.items()} == {n: n * n for n in range(5)}
    assert len({value[1] for value in values.values()} - {os.getpid()}) == 2
    assert {value[2] for value in values.values()} == {"1"}


def test_each_kind_of_failure_is_named_and_stops_no_other_job(pool):
    def refuse():
        raise InputError("no such file")

    jobs = {
        "raises": lambda: 1 / 0,
        "exits": partial(sys.exit, 3),
        "dies": partial(os._exit, 1),
        "refuses": refuse,
        "unpicklable value": lambda: threading.Lock(),
        "fine": lambda: 7,
    }
    outcomes = by_name(pool.run(jobs))
    assert outcomes.keys() == jobs.keys()
    assert outcomes["fine"].result() == 7
    causes = {
        "raises": "ZeroDivisionError",
        "exits": "SystemExit",
        "dies": "its process died",
        "unpicklable value": "TypeError",
    }
    for name, cause in causes.items():
        with pytest.raises(JobError, match=f"Job {name} failed: {cause}"):
            outcomes[name].result()
    with pytest.raises(InputError, match="no such file"):
        outcomes["refuses"].result()


def test_a_job_whose_worker_dies_once_is_run_again(pool, tmp_path):
    def flaky():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            os._exit(1)
        return "second try"

    assert [o.result() for o in pool.run({"flaky": flaky})] == ["second try"]


def test_code_from_the_current_folder_reaches_workers(tmp_path, monkeypatch):
    (tmp_path / "my_jobs.py").write_text("def answer():\n    return 42\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    jobs = {"mine": user_object("my_jobs:answer")}
    assert [o.result() for o in run_jobs(jobs, workers=2)] == [42]


def test_a_job_that_cannot_travel_is_refused_with_the_cure(pool):
    lock = threading.Lock()
    with pytest.raises(InputError, match="--workers 1"):
        list(pool.run({"holds a lock": lambda: lock.locked()}))


def test_what_a_job_prints_stays_off_standard_output(capsys):
    list(run_jobs({"chatty": partial(print, "hello")}, workers=1))
    assert capsys.readouterr() == ("", "hello\n")


@pytest.mark.parametrize(("count", "started"), [(1, 1), (2, 3)])
def test_draining_hands_in_the_jobs_under_way_and_starts_no_more(pool, count, started):
    workers = pool if count == 2 else Workers(1)
    names = []
    for outcome in workers.run(dict.fromkeys(range(10), os.getpid)):
        names.append(outcome.name)
        workers.drain()
    assert sorted(names) == list(range(started))
    assert len(list(workers.run(dict.fromkeys(range(10), os.getpid)))) == 10
