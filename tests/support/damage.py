"""Damage to JSON, for fuzzing."""

import copy
import json
import os

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 40))
ODDITIES = [
    None, True, False, 0, -1, 1.5, 2**63, 1e308, "", " ", "x", "\x00\n世", "data:,", "data:text/plain;base64,!",
    "gs://", "vgw1.W10=", [], [None], [[]], ["x"], [{}], {}, {"type": None}, {"type": []}, {"x": {}},
]  # fmt: skip


def places(value):
    for key, inner in enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ():
        yield value, key
        yield from places(inner)


def damaged(value, dice):
    value = copy.deepcopy(value)
    for _ in range(dice.choice([1, 1, 2, 3])):
        if spots := list(places(value)):
            holder, key = dice.choice(spots)
            if dice.random() < 0.2:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(dice.choice(ODDITIES))
    return value


def assert_handled(response, cause):
    assert "The gateway failed on request" not in response.text, json.dumps(cause)
    assert response.status_code != 500, json.dumps(cause)
