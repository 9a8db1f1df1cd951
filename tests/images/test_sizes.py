"""Any size maps to a shape and a resolution that the model takes, and to the nearest."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.catalog import Catalog
from adapters.images.sizes import nearest_ratio, read_size, resolution_for_size, side_of
from gateway.emulator.images import PAINTERS, PANORAMAS, SCALES, SHAPES
from tests.images.support import BANANA, EARLY, FLASH, LITE, PRO

PROFILES = {name: Catalog().find(name).profile for name in (FLASH, LITE, PRO, BANANA, EARLY)}
sides, models = st.integers(1, 99_999) | st.integers(200, 4000), st.sampled_from(list(PROFILES))


def painter_of(model):
    return next(each for prefix, each in PAINTERS.items() if model.startswith(prefix))


def stretch(ratio, width, height):
    across, down = map(int, ratio.split(":"))
    return max(factor := across / down / (width / height), 1 / factor)


@given(sides, sides, models)
def test_no_shape_that_vertex_takes_is_nearer(width, height, model):
    taken = SHAPES if painter_of(model).is_early else SHAPES | PANORAMAS
    ratio = nearest_ratio(*read_size(f"{width}x{height}"), PROFILES[model])
    assert ratio in taken
    assert stretch(ratio, width, height) == pytest.approx(min(stretch(each, width, height) for each in taken))


@given(sides, sides, models)
def test_the_resolution_is_the_least_that_is_nearly_large_enough(width, height, model):
    resolution, painter = resolution_for_size(width, height, PROFILES[model]), painter_of(model)
    assert resolution in ([None] if painter.is_early else painter.tokens)
    taken, least = [1024 * SCALES[each] for each in painter.tokens], 0.75 * math.sqrt(width * height)
    assert side_of(resolution) >= least or side_of(resolution) == max(taken)
    assert not any(least <= side < side_of(resolution) for side in taken)


@pytest.mark.parametrize("resolution", SCALES)
def test_a_size_that_was_reported_can_be_asked_for(resolution):
    for ratio, shape in (SHAPES | PANORAMAS).items():
        asked = *(int(side * SCALES[resolution]) for side in shape), PROFILES[FLASH]
        assert (nearest_ratio(*asked), resolution_for_size(*asked)) == (ratio, resolution)


def test_well_known_sizes():
    known = {"256x256": "512", "1536x1024": "1K", "1792x1024": "1K", "1920x1080": "2K", "3840x2160": "4K"}
    assert {size: resolution_for_size(*read_size(size), PROFILES[FLASH]) for size in known} == known
