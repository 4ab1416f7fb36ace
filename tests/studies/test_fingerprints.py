import os
import subprocess
import sys

import pytest

from dynaware.studies.fingerprints import fingerprint

PROGRAM = """
import functools
import numpy as np

WEIGHTS = np.array([1.0, 2.0])

class Shaper:
    names = {"a", "b", "c"}
    def __init__(self, gain):
        self.gain = gain
    @property
    def offset(self):
        return 3
    @staticmethod
    def floor():
        return 9
    def __call__(self, x):
        return self.gain * x + 4 + self.offset

@functools.cache
def helper(x, power=5):
    return helper(x - 1) if x in {"p", "q", "r"} else x**power

def make(scale):
    shaper = Shaper(6)
    return lambda x, shift: scale * sum(helper(shaper(x * w)) for w in WEIGHTS) + shift

loss = functools.partial(make(7), shift=8)
"""


def of(program):
    scope = {"__name__": "__main__"}
    exec(program, scope)
    return fingerprint(scope["loss"])


@pytest.mark.parametrize("constant", "23456789")
def test_any_constant_that_a_function_reaches_changes_it(constant):
    assert of(PROGRAM.replace(constant, "11")) != of(PROGRAM)


def test_comments_and_unrelated_code_do_not():
    assert of(f"# A note.\nUNUSED = 1\n{PROGRAM}") == of(PROGRAM)


def test_it_is_the_same_in_another_process():
    script = f"{PROGRAM}\nfrom dynaware.studies.fingerprints import *\nprint(fingerprint(loss))"
    env = os.environ | {"PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.strip() == of(PROGRAM)
