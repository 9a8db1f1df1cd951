"""From a size in pixels, or a quality, to the shape and the resolution that a model draws at."""

import math
import re

from adapters.catalog import Profile
from adapters.core import invalid
from adapters.images.shapes import Quality

RATIOS = ("1:1", "2:3", "3:2", "3:4", "4:3", "4:5", "5:4", "9:16", "16:9", "21:9")
PANORAMAS = ("1:4", "4:1", "1:8", "8:1")
"""They came with `imageSize`, so a model that lacks that lacks these."""
USUAL_SIDE = 1024
SHORTFALL = 0.75
"""The least share of the asked side that will do. So OpenAI's own sizes are 1K, full HD is 2K and 3840x2160 is 4K."""
_SIZE = re.compile(r"\s*([1-9][0-9]{0,4})\s*[xX×*]\s*([1-9][0-9]{0,4})\s*")
_SIDES = {"low": 1, "medium": 1024, "standard": 1024, "high": 2048, "hd": 2048, "xhigh": 4096, "max": math.inf}


def read_size(size: str) -> tuple[int, int]:
    if not (match := _SIZE.fullmatch(size[:100])):
        raise invalid("Invalid 'size': it is 'auto' or WIDTHxHEIGHT, such as '1536x1024'.", "size", "invalid_value")
    return int(match[1]), int(match[2])


def nearest_ratio(width: int, height: int, profile: Profile) -> str:
    def distance(ratio: str) -> float:
        across, down = map(int, ratio.split(":"))
        return abs(math.log(width * down / (height * across)))

    return min(RATIOS + PANORAMAS if profile.image_sizes else RATIOS, key=distance)


def resolution_for_size(width: int, height: int, profile: Profile) -> str | None:
    return _at_least(SHORTFALL * math.sqrt(width * height), profile)


def resolution_for_quality(quality: Quality, profile: Profile) -> str | None:
    return _at_least(_SIDES[quality], profile)


def falls_short(resolution: str | None, quality: Quality) -> bool:
    return side_of(resolution) < min(_SIDES[quality], _SIDES["xhigh"])


def side_of(resolution: str | None) -> int:
    """Of a square. Any other shape has about as many pixels."""
    if not (match := re.fullmatch(r"([0-9]{3,4})|([0-9])[kK]", resolution or "")):
        return USUAL_SIDE
    return int(match[1]) if match[1] else int(match[2]) * 1024


def _at_least(side: float, profile: Profile) -> str | None:
    """Else the model's largest. None if it takes no `imageSize`."""
    resolutions = sorted(profile.image_sizes, key=side_of)
    return next((each for each in resolutions if side_of(each) >= side), resolutions[-1] if resolutions else None)
