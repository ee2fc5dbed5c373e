import pytest

from sparsify import InputError
from sparsify.core.shapes import make_profile, parse_range

INPUTS = {"input_ids": [None, None], "attention_mask": [None, None]}


def bounds(profile, name):
    return profile.min[name], profile.opt[name], profile.max[name]


@pytest.mark.parametrize(
    ("sizes", "expected"), [("1,32,256", (1, 32, 256)), (" 1, 2, 2", (1, 2, 2)), (8, (8, 8, 8)), ([1, 2, 3], (1, 2, 3))]
)
def test_ranges(sizes, expected):
    assert parse_range("--batch", sizes) == expected


@pytest.mark.parametrize("sizes", ["", "0", "1,2", "3,2,1", "1,2,3,4", "-1", "a", 1.5, True, [1, [2], 3]])
def test_bad_ranges(sizes):
    with pytest.raises(InputError, match="Cannot read --batch"):
        parse_range("--batch", sizes)


def test_the_default_stops_at_the_models_positions():
    assert bounds(make_profile(INPUTS), "input_ids") == ((1, 1), (32, 128), (256, 384))
    assert bounds(make_profile(INPUTS, max_sequence=100), "input_ids") == ((1, 1), (32, 100), (256, 100))


def test_an_unnamed_input_follows_a_named_one():
    profile = make_profile(INPUTS, opt_shapes="input_ids:256x128", min_shapes="'input_ids':1x16")
    assert bounds(profile, "attention_mask") == bounds(profile, "input_ids") == ((1, 16), (256, 128), (256, 128))


def test_static_inputs_need_no_profile():
    assert make_profile({"x": [2, 8]}).opt == {}


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        (INPUTS, {"seq": (600, 600, 600), "max_sequence": 512}, "positions for 512"),
        (INPUTS, {"opt_shapes": "input_id:1x1"}, "Did you mean 'input_ids'"),
        (INPUTS, {"opt_shapes": "input_ids=1x1"}, "Write NAME:DxD"),
        (INPUTS, {"opt_shapes": "input_ids:1x1x1"}, "The graph needs NxN"),
        (INPUTS, {"opt_shapes": "input_ids:1x1", "min_shapes": "input_ids:2x2"}, "out of order"),
        (INPUTS, {"opt_shapes": "input_ids:1x1", "batch": (4, 4, 4)}, "contradicts"),
        ({"x": [2, None]}, {"batch": (4, 4, 4)}, "no input is dynamic on axis 0"),
        ({"x": [None, None, None]}, {}, "neither batch nor sequence"),
    ],
)
def test_impossible_profiles_are_refused(inputs, options, cause):
    with pytest.raises(InputError, match=cause):
        make_profile(inputs, **options)
