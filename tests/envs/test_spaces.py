import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Box, Dict, Discrete

import dynaware as dw
from dynaware.envs.spaces import Spaces

UNIT = Box(-1, 1, (1,))


def test_a_dictionary_flattens_as_in_gymnasium():
    space = Dict({"pos": Box(-1, 1, (2,)), "mode": Discrete(3)})
    flat = Spaces(space, UNIT).flatten({"pos": (0.5, -0.25), "mode": 2})
    assert flat.tolist() == [0, 0, 1, 0.5, -0.25]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_asymmetric_bounds_map_both_ways(dtype):
    both = Spaces(UNIT, Box(np.array([0, -1], dtype), np.array([5, 3], dtype), dtype=dtype))
    units = np.array([[-1, -1], [0, 0], [1, 1]], np.float32)
    actions = np.array([both.to_env(unit) for unit in units])
    assert actions.dtype == dtype
    assert actions.tolist() == [[0, -1], [2.5, 1], [5, 3]]
    assert both.to_unit(actions).tolist() == units.tolist()


def test_actions_stay_inside_awkward_bounds():
    rng = np.random.default_rng(0)
    low = rng.normal(size=200).astype(np.float32)
    box = Box(low, low + rng.uniform(0, 1e3, 200).astype(np.float32))
    assert all(box.contains(Spaces(UNIT, box).to_env(np.full(200, x, np.float32))) for x in (-1, 1))


def test_discrete_actions_keep_their_first_id():
    both = Spaces(UNIT, Discrete(3, start=-1))
    assert both.to_env(np.array([1, 0, 0])) == -1
    assert both.to_unit(np.array([[1.0]])).tolist() == [[0, 0, 1]]


def test_every_flattenable_space_survives_json():
    parts = [
        ("z", Box(-np.inf, 0.1, (2, 2))),
        ("scalar", Box(0, 9, (), np.int64)),
        ("a", spaces.Tuple([Discrete(3, start=2), spaces.MultiBinary([2, 2])])),
        ("m", spaces.MultiDiscrete([2, 3], start=[1, 0])),
        ("t", spaces.Text(4, charset="zab")),
        ("o", spaces.OneOf([Discrete(2), Box(0, 1, (3,))])),
    ]
    original = Spaces(Dict(parts, seed=0), Box(0.1, 0.7, (2, 1)))
    rebuilt = Spaces.rebuild(json.loads(json.dumps(original.describe(), allow_nan=False)))
    assert rebuilt.action == original.action
    assert rebuilt.describe() == original.describe()
    for _ in range(10):
        sample = original.observation.sample()
        assert (
            rebuilt.flatten(sample).tolist()
            == spaces.flatten(original.observation, sample).tolist()
        )


@pytest.mark.parametrize(
    ("observation", "action", "message"),
    [
        (Box(0, 255, (84, 84, 3), np.uint8), UNIT, "is an image"),
        (Dict(eye=Box(0, 1, (3, 64, 64))), UNIT, r"observation\['eye'\] is an image"),
        (Dict(queue=spaces.Sequence(UNIT)), UNIT, r"\['queue'\] is a Sequence.*FilterObservation"),
        (Discrete(10**9), UNIT, "outside the limits"),
        (
            UNIT,
            Box(np.float32([0, 0]), np.float32([1, np.inf])),
            "component 1 has an infinite bound",
        ),
        (UNIT, spaces.MultiDiscrete([2, 2]), "TransformAction"),
    ],
)
def test_unsupported_spaces_are_refused_with_a_remedy(observation, action, message):
    with pytest.raises(dw.InputError, match=message):
        Spaces(observation, action)
