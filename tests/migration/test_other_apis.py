"""Deployments for images, audio and rerank."""

import yaml

from tests.migration.support import bearer, deployment, imported
from tests.rerank.support import RANKER, order, rerank


def import_of(tmp_path, *deployments):
    config = {"model_list": list(deployments), "general_settings": {"master_key": "sk-master-of-this-test"}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    return imported(tmp_path / "config.yaml")


def test_they_are_carried_over_with_their_own_defaults_and_prices(tmp_path, serve):
    defaults = {
        "draw": {"size": "1536x1024", "output_format": "jpeg"},
        "say": {"voice": "Kore", "response_format": "wav", "seed": 7},
        "hear": {"language": "de"},
        "rank": {"top_n": 1},
    }
    models = ["gemini-3.1-flash-image", "gemini-3.8-flash-tts", "gemini-3.5-transcribe", RANKER]
    modes = ["image_generation", "audio_speech", "audio_transcription", "rerank"]
    entries = [
        deployment(name, f"vertex_ai/{model}", info={"mode": mode}, **defaults[name])
        for name, model, mode in zip(defaults, models, modes, strict=True)
    ]
    entries[-1]["model_info"]["input_cost_per_query"] = 0.002
    result = import_of(tmp_path, *entries)
    assert {name: alias["defaults"] for name, alias in result.models.items()} == defaults
    assert result.paths("dropped") == set()
    reply = rerank(serve(**result.settings), headers=bearer("sk-master-of-this-test"), model="rank")
    assert (order(reply), float(reply.headers["x-gateway-cost"])) == ([1], 0.002)


def test_a_ranker_goes_to_global_as_it_did_and_no_other_model_prefers_that(tmp_path):
    result = import_of(tmp_path, deployment("rank", f"vertex_ai/{RANKER}", "eu"), deployment("chat", location="eu"))
    assert (result.models["rank"]["targets"], result.settings["locations"]) == (
        [{"location": "global"}],
        ["eu", "global"],
    )
    assert "model_list[0].litellm_params.vertex_location" in result.paths("protection")


def test_what_google_no_longer_serves_is_left_out_with_advice(tmp_path):
    result = import_of(
        tmp_path, deployment("a", "vertex_ai/imagen-4.0-generate-001"), deployment("b", "vertex_ai/chirp")
    )
    assert "gemini-3.1-flash-image" in result.reason("model_list[0]")
    assert "gemini-3.8-flash-tts" in result.reason("model_list[1]")


def test_a_model_that_its_route_would_refuse_is_reported(tmp_path):
    result = import_of(tmp_path, deployment("whisper-1", info={"mode": "audio_transcription"}))
    assert "gemini-3.5-transcribe" in result.reason("model_list[0].model_info.mode")
