import copy

from hypothesis import given
from hypothesis import strategies as st

from adapters.fronts.defaults import with_defaults

AMOUNTS = [
    {"reasoning_effort": "high"},
    {"reasoning_effort": "none"},
    {"reasoning": {"effort": "low"}},
    {"output_config": {"effort": "max"}},
    {"thinking": {"type": "disabled"}},
    {"thinking": {"type": "enabled", "budget_tokens": 2000}},
    {"google": {"thinking_config": {"thinking_budget": 0}}},
]
NAMES = st.sampled_from(["thinking", "reasoning", "output_config", "effort", "type", "thinking_config", "max_tokens"])
VALUES = st.recursive(
    st.sampled_from([None, 0, 5, "none", "adaptive", []]), lambda inner: st.dictionaries(NAMES, inner)
)


@given(st.sampled_from(AMOUNTS), st.sampled_from(AMOUNTS))
def test_the_clients_amount_of_thinking_is_the_only_one_left(own, default):
    assert with_defaults(own, {**default, "seed": 1}) == {**own, "seed": 1}


def test_a_default_that_does_not_conflict_stays():
    adaptive, effort = {"thinking": {"type": "adaptive"}}, {"output_config": {"effort": "low"}}
    assert with_defaults(adaptive, effort) == with_defaults(effort, adaptive) == adaptive | effort


@given(st.dictionaries(NAMES, VALUES), st.dictionaries(NAMES, VALUES))
def test_any_shape_keeps_what_the_client_said_and_changes_no_default(own, defaults):
    before = copy.deepcopy(defaults)
    merged = with_defaults(own, defaults)
    assert all(merged[name] == value for name, value in own.items() if value is not None)
    assert defaults == before
