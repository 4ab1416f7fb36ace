"""Real Ray clusters of two nodes, each with one core."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from dynaware.api.probing import probe
from dynaware.api.saved import load_policy
from dynaware.errors import InputError
from dynaware.importing import user_object
from dynaware.jobs import SINGLE_THREADED, run_jobs
from dynaware.studies import compare, reproduce
from dynaware.tabular.learning import Simulator

ADDRESS = "127.0.0.1:6379"

USER_CODE = """
import os
import gymnasium
from dynaware.deep.losses import BUILT_IN

def where():
    return __file__, os.environ["NODE"], os.environ["PJRT_NPROC"]

def loss(*arguments):
    return 2 * BUILT_IN["mle"](*arguments)

def pendulum():
    if "NODE" in os.environ:
        with open(os.environ["STARTS"], "a") as log:
            print(os.environ["NODE"], file=log)
    return gymnasium.make("Pendulum-v1")

def step(state, action, rng):
    return int(rng.integers(3)), rng.random() * action, False
"""


def family(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in threads for child in file.read_text().split()]
    return [pid, *(each for child in children for each in family(child))]


def kill(node):
    for pid in family(node.pid):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    node.wait()


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError


@pytest.fixture(scope="module")
def cluster():
    """Yields the second node, and the file in which nodes note each run that they start."""
    with tempfile.TemporaryDirectory() as scratch:
        starts, nodes = Path(scratch, "starts"), []
        starts.touch()
        roles = {
            "head": ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={scratch}"],
            "second": [f"--address={ADDRESS}"],
        }
        shared = ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--disable-usage-stats", "--block"]
        command = [
            Path(sys.executable).with_name("ray"),
            "start",
            "--object-store-memory=100000000",
        ]
        try:
            for name, flags in roles.items():
                env = os.environ | {"NODE": name, "STARTS": str(starts), "PYTHONUNBUFFERED": "1"}
                env = {key: value for key, value in env.items() if key not in SINGLE_THREADED}
                log = Path(scratch, name)
                with log.open("w") as output:
                    arguments = [*command, *shared, *flags]
                    nodes.append(subprocess.Popen(arguments, cwd=scratch, env=env, stdout=output))
                wait_until(lambda log=log: "runtime started" in log.read_text() or nodes[-1].poll())
                assert nodes[-1].poll() is None, log.read_text()
            yield nodes[1], starts
        finally:
            for node in reversed(nodes):
                kill(node)


@pytest.fixture(scope="module", autouse=True)
def user_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    (folder / "mine.py").write_text(USER_CODE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


def test_a_wrong_address_is_refused():
    with pytest.raises(InputError, match="Cannot join a Ray cluster"):
        list(run_jobs({"any": os.getpid}, ray="127.0.0.1:6380"))


def test_both_nodes_run_their_own_copy_of_the_users_code(cluster, user_folder):
    where = user_object("mine:where")
    jobs = dict.fromkeys(range(8), lambda: (time.sleep(1), where())[1])
    jobs |= {"raises": lambda: 1 / 0, "dies": lambda: os._exit(1)}
    outcomes = {outcome.name: outcome for outcome in run_jobs(jobs, ray=ADDRESS)}
    assert "ZeroDivisionError" in str(outcomes.pop("raises").error)
    assert "died" in str(outcomes.pop("dies").error)
    files, nodes, threads = zip(*(outcome.result() for outcome in outcomes.values()), strict=True)
    assert set(nodes) == {"head", "second"}
    assert set(threads) == {"1"}
    assert not any(Path(file).is_relative_to(user_folder) for file in files)


def test_a_study_gives_the_local_numbers(cluster, tmp_path):
    for name, where in {"local": {"workers": 1}, "ray": {"ray": ADDRESS}}.items():
        reproduce("lecture-samples", seeds=40, out=tmp_path / name, **where)
    assert (tmp_path / "ray/report.json").read_text() == (
        tmp_path / "local/report.json"
    ).read_text()


def test_simulator_calls_give_the_local_numbers(cluster):
    step = user_object("mine:step")
    simulator = Simulator(step, states=[0, 1, 2], actions=[0, 1], reward_range=(0, 1))
    local, remote = (probe(simulator, 0.9, per_pair=200, ray=ray) for ray in (None, ADDRESS))
    np.testing.assert_array_equal(remote.action_values, local.action_values)


def test_a_comparison_gives_the_local_numbers_when_a_node_is_killed(cluster, tmp_path):
    second, starts = cluster
    grid = {"loss": ["mine:loss", "none"], "steps": 400, "seeds": 2, "eval_episodes": 2}
    local = compare("mine:pendulum", **grid, workers=2)

    def kill_in_mid_run():
        wait_until(lambda: "second" in starts.read_text())
        kill(second)

    killer = threading.Thread(target=kill_in_mid_run)
    killer.start()
    remote = compare("mine:pendulum", **grid, ray=ADDRESS, out=tmp_path / "out")
    killer.join()

    assert sorted(starts.read_text().split()) == ["head"] * 4 + ["second"]
    assert not remote.failures
    assert remote.to_frame().drop("seconds").equals(local.to_frame().drop("seconds"))
    for run in (tmp_path / "out/jobs").iterdir():
        assert load_policy(run)(np.zeros(3)).shape == (1,)
