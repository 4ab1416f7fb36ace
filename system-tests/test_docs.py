"""Runs each page's commands and snippets in order, in an empty folder beside examples/.

Training takes a tenth of its steps, and a comparison stops once its settings are accepted, unless
FULL_SIZE is set. Installing is left to system-tests/install, and benchmarks are only looked for.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from dynaware.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FULL_SIZE = "FULL_SIZE" in os.environ


def snippets(text):
    """The fenced blocks, and each whole command within a sentence."""
    for kind, block, inline in re.findall(r"```(\w*)\n(.*?)```|`(dynaware [^`A-Z]*)`", text, re.S):
        if kind == "toml":  # Its first line gives its name and its command.
            name, command = re.match(r"# (\S+), run by: (.*)", block).groups()
            Path(name).write_text(block)
            yield "sh", command
        elif kind in ("python", "sh", "bash") and not re.search("pip install|benchmarks/", block):
            yield kind, block
        elif " --" in inline:
            yield "sh", inline


class Accepted(Exception):
    pass


def accept(*_):
    raise Accepted


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_as_typed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr("dynaware.studies.comparison.run_batch", accept)
    Path("examples").symlink_to(ROOT / "examples")
    for kind, code in snippets(page.read_text()):
        if not FULL_SIZE and re.search(r"(dynaware |dw\.)compare", code):
            with pytest.raises(Accepted):
                exec(code, {}) if kind == "python" else main(shlex.split(code, comments=True)[1:])
            continue
        code = code if FULL_SIZE else re.sub(r"(\bsteps[ =]\d+)0\b", r"\1", code)
        shell = [sys.executable, "-c"] if kind == "python" else ["bash", "-ec"]
        done = subprocess.run([*shell, code], capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_scripts_and_pages_that_a_page_names_exist(page):
    text = page.read_text()
    scripts = re.findall(r"\b(?:benchmarks|examples|system-tests|tests)/[\w/.-]*\w", text)
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    paths = [ROOT / name for name in scripts] + [page.parent / name for name in links]
    assert [path for path in paths if not path.exists()] == []
