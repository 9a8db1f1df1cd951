"""An operator's profiles, under each spelling of a model's name."""

import pytest

from adapters.catalog import Catalog


@pytest.mark.parametrize(
    "name",
    [
        "claude-haiku-4-5",
        "claude-haiku-4-5@20251001",
        "anthropic/claude-haiku-4-5-20251001",
        "gemini-3.5-flash-001",
        "google/gemini-3.5-flash",
        "gpt-oss-120b-maas",
    ],
)
def test_a_profile_changes_only_what_it_sets(name):
    before, after = Catalog().find(name), Catalog({name: {"max_output": 1000}}).find(name)
    assert (after.id, after.upstream) == (before.id, before.upstream)
    assert after.profile == before.profile.model_copy(update={"max_output": 1000})


def test_a_profile_for_gemini_behind_openapi_leaves_the_native_name_alone():
    native = Catalog({"google/gemini-3.5-flash": {"max_output": 1000}}).find("gemini-3.5-flash")
    assert (native.upstream, native.profile) == ("gemini", Catalog().find("gemini-3.5-flash").profile)


def test_a_new_open_model_can_be_like_a_bare_id_and_gets_its_own():
    model = Catalog({"acme/new-maas": {"like": "gpt-oss-120b-maas"}}).find("new-maas")
    assert (model.id, model.profile.forced_tools) == ("acme/new-maas", False)
