import json
import os
import subprocess
import sys

import numba
import pytest

import dynaware as dw
from dynaware import native
from dynaware.cli import main


def run(capsys, *arguments):
    status = main(["solve", *map(str, arguments), "--json"])
    captured = capsys.readouterr()
    return status, json.loads(captured.out) if captured.out else captured.err


def test_json_and_exit_status(capsys):
    status, result = run(
        capsys, "FrozenLake-v1", "--horizon", 200, "--env-kwargs", '{"map_name": "8x8"}'
    )
    assert (status, result["status"], len(result["states"])) == (0, "converged", 64)
    assert result["start_value"] == pytest.approx(0.913220, abs=5e-7)
    status, result = run(capsys, "garnet", "--max-iterations", 1)
    assert (status, result["status"]) == (1, "iteration_limit")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("riverswam", "Did you mean 'riverswim'"),
        ("absent.csv", "Cannot read absent.csv"),
        ("Taxi-v4", "no discount"),
        ("Taxi-v99", "Cannot make Taxi-v99"),
        ("CartPole-v1", "no complete transition table"),
        ("forest --target goal", "--target does not apply"),
        ("forest --env-kwargs [", "JSON object"),
        ('garnet --env-kwargs {"states":100000000000}', "limit"),
        ('forest --env-kwargs {"fire":"high"}', "fire"),
        ("forest --out values.doc", "kind of table"),
        ("forest --start 7", "Unknown start state"),
    ],
)
def test_bad_input_gets_one_message(capsys, arguments, message):
    status, error = run(capsys, *arguments.split())
    assert status == 2
    assert message in error


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "tsv", "parquet", "arrow", "xlsx"])
@pytest.mark.parametrize("goal", ["--discount 0.9", "--horizon 3", "--average"])
def test_a_written_policy_reads_back_with_its_value(capsys, tmp_path, suffix, goal):
    model, out = tmp_path / "model.csv", tmp_path / f"policy.{suffix}"
    model.write_text("s,a,sp,p,r\n=1+1,@go,007,1,1\n=1+1,-x,=1+1,1,0.7\n007,@go,7,1,2\n")
    _, best = run(capsys, model, *goal.split(), "--out", out)
    _, again = run(capsys, model, *goal.split(), "--policy", out)
    assert again["states"] == ["=1+1", "007", "7"]
    assert (again["policy"], again["values"]) == (best["policy"], pytest.approx(best["values"]))
    assert run(capsys, model, *goal.split(), "--out", out)[0] == 2
    assert run(capsys, model, *goal.split(), "--out", out, "--overwrite")[0] == 0
    if suffix == "csv":
        assert "'=1+1," in out.read_text()


def test_policies_as_mixtures_and_bare_lists(capsys, tmp_path):
    mixed, listed = tmp_path / "mixed.csv", tmp_path / "listed.txt"
    run(capsys, "gridworld", "--policy", "uniform", "--out", mixed)
    assert run(capsys, "gridworld", "--policy", mixed)[1]["values"][1] == pytest.approx(8.789292)
    for text in ("0\n0\n0\n", "1,0\n1,0\n1,0\n"):
        listed.write_text(text)
        assert run(capsys, "forest", "--policy", listed)[1]["values"][0] == pytest.approx(26.244)


def test_the_command_never_imports_jax(tmp_path):
    dw.examples.forest().to_frame().write_csv(tmp_path / "forest.csv")
    code = (
        "import sys; from dynaware.cli import main;"
        "sys.exit(main(['solve', 'forest.csv', '--discount', '0.9']) or 'jax' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "26.244000" in done.stdout


def test_commands_that_touch_no_table_never_import_polars():
    code = (
        "import sys; from dynaware.cli import main;"
        "sys.exit(main(['solve', 'forest']) or main(['probe', 'forest', '--per-pair', '9'])"
        " or main(['budget', 'forest', '--epsilon', '1']) or 'polars' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.parametrize("mode", [0o700, 0o777])
def test_kernels_work_where_nothing_can_be_written(tmp_path, monkeypatch, mode):
    """A file in the way blocks a folder even for root. A shared folder must not be trusted."""
    (tmp_path / "__pycache__").touch()
    source = tmp_path / "module.py"
    source.write_text("def double(x):\n    return 2 * x\n")
    private = tmp_path / f"dynaware-kernels-{os.getuid()}"
    private.mkdir()
    private.chmod(mode)
    monkeypatch.setenv("XDG_CACHE_HOME", str(source))
    monkeypatch.setenv("HOME", str(source))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    scope = {"__name__": __name__}
    exec(compile(source.read_text(), str(source), "exec"), scope)
    assert native.kernel(scope["double"])(21) == 42
    assert any(private.rglob("*.nbi")) == (mode == 0o700)
    assert numba.config.CACHE_DIR == ""
