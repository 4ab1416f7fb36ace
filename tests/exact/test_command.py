import json

import numpy as np
import pytest

import dynaware as dw
from dynaware.api.exact import read_array
from dynaware.cli import main


def exact(capsys, *flags):
    assert main(["exact", *map(str, flags), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_defaults_and_a_preset_under_a_flag(capsys):
    assert exact(capsys, "three-state", "--max-norm", 1)["final_return"] >= 1.93
    paper = exact(capsys, "three-state", "--max-norm", 1, "--loss", "kl", "--preset", "paper")
    assert paper["final_return"] == pytest.approx(1.644, abs=0.005)
    flags = "--preset", "paper", "--max-norm", 1, "--policy-step", "auto", "--iterations", 1
    config = exact(capsys, "three-state", *flags)["config"]
    assert (config["model_steps"], config["policy_step"]) == (200, "auto")


def test_counterexample_from_files(capsys, tmp_path):
    rows = "0,0,0,1,1\n0,1,0,1,0\n1,0,1,1,0\n1,1,1,1,1\n"
    (tmp_path / "m.csv").write_text("state,action,next_state,probability,reward\n" + rows)
    np.save(tmp_path / "phi.npy", [[[1], [0]], [[1], [0]]])
    policy = "--features", tmp_path / "phi.npy", "--policy-limit", 1, "--loss", "none"
    starts = "--rho", 0, "--mu", "0.5,0.5", "--nu", "uniform"
    result = exact(capsys, tmp_path / "m.csv", *policy, *starts, "--theory", "--iterations", 2)
    broken = [row["name"] for row in result["theory"]["bounds"] if row["holds"] is False]
    assert broken == ["Theorem 3, printed"]


def test_counts_from_a_probe_folder_alone_or_scored_by_the_truth(capsys, tmp_path):
    learned = dw.probe(dw.examples.three_state(), per_pair=30, seed=0, out=tmp_path / "probe")
    alone = exact(capsys, tmp_path / "probe", "--max-norm", 1)
    assert alone["optimal_return"] == pytest.approx(np.mean(learned.values), abs=1e-5)
    scored = exact(capsys, "three-state", "--data", tmp_path / "probe", "--max-norm", 1)
    assert scored["optimal_return"] == pytest.approx(1.959334, abs=1e-6)
    np.testing.assert_allclose(scored["probabilities"], alone["probabilities"], atol=1e-6)
    assert dw.exact.train(learned, max_norm=1).final_return == pytest.approx(alone["final_return"])


def test_counts_from_a_log(capsys, tmp_path):
    rows = "0,0,-1,1\n0,0,-1,1\n0,0,-1,0\n0,1,-3,1\n1,0,-2,0\n"
    (tmp_path / "log.csv").write_text("state,action,reward,next_state\n" + rows)
    result = exact(capsys, "--data", tmp_path / "log.csv", "--loss", "kl")
    assert result["policy"] == [0, 0]
    np.testing.assert_allclose(result["values"], [-13.75, -14.375], atol=0.05)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Name a model"),
        (["three-state", "--rank", "4"], "full rank is 3"),
        (["three-state", "--mu", "a,b"], "neither a state"),
        (["three-state", "--rho", "9"], "rho: Unknown start state"),
        (["three-state", "--features", "missing.npy"], "Cannot read missing.npy"),
        (["--data", "log.csv", "--start", "0"], "use --rho"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(capsys, flags, message):
    assert main(["exact", *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore")
def test_damaged_arrays_raise_only_input_errors(tmp_path):
    path, rng = tmp_path / "phi.npy", np.random.default_rng(0)
    np.save(path, np.array([{}], dtype=object))
    with pytest.raises(dw.InputError):
        read_array(path)
    np.save(path, np.ones((3, 2, 2)))
    whole, refused = path.read_bytes(), 0
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[rng.integers(80)] = rng.integers(256)
        path.write_bytes(damaged[: rng.choice([rng.integers(len(whole)), len(whole)])])
        try:
            assert read_array(path).size <= 12
        except dw.InputError:
            refused += 1
    assert refused > 100
