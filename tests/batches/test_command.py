"""`vertex-gateway batch`."""

import json

import pytest
from typer.testing import CliRunner

from gateway.cli import app
from tests.support.batches import as_file, line, lines
from tests.support.servers import CLAUDE
from tests.support.tasks import named_keys


@pytest.fixture
def run(gateway, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(requests, *flags, url=gateway.url):
        (tmp_path / "night.jsonl").write_bytes(as_file(requests))
        return CliRunner().invoke(app, ["batch", "night.jsonl", "--url", url, *flags])

    return run


def ids_in(path):
    return sorted(json.loads(each)["custom_id"] for each in path.read_text().splitlines())


def test_it_saves_the_results_and_picks_up_the_same_batch(run, vertex, tmp_path):
    first = run(lines(2))
    assert (first.exit_code, first.stdout) == (0, "night.results.jsonl\n")
    assert "at half price" in first.stderr
    assert "Completed: 2 of 2 answered, 0 failed, $0.0" in first.stderr
    (tmp_path / "night.results.jsonl").unlink()
    assert "Picking up batch_" in run(lines(2)).stderr
    assert (ids_in(tmp_path / "night.results.jsonl"), vertex.stats()["requests"]) == (["id-0", "id-1"], 2)
    assert (run(lines(2), "--new").exit_code, vertex.stats()["requests"]) == (0, 4)


def test_failed_lines_are_saved_apart_and_never_left_over(run, tmp_path):
    result = run([line("good", model=CLAUDE), line("bad", model=CLAUDE, messages=[])])
    assert (result.exit_code, ids_in(tmp_path / "night.errors.jsonl")) == (1, ["bad"])
    assert "This batch runs at full price" in result.stderr
    assert run([line("mended")]).exit_code == 0
    assert not (tmp_path / "night.errors.jsonl").exists()


def test_a_broken_line_is_shown_with_its_number(run, tmp_path):
    result = run(as_file(lines(1)) + b"{oops\n")
    assert result.exit_code == 1
    assert "night.jsonl:2: The line is not valid JSON" in result.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["night.jsonl"]


def test_the_key_comes_from_the_environment(run, serve, monkeypatch, tmp_path):
    url = serve(keys=named_keys(ann={})).url
    assert "The gateway refused GATEWAY_API_KEY" in run(lines(1), url=url).stderr
    monkeypatch.setenv("GATEWAY_API_KEY", "ann")
    embedding = {"custom_id": "a", "url": "/v1/embeddings", "body": {"model": "gemini-embedding-2", "input": "Hi"}}
    assert run([embedding], "--output", "out", url=url).exit_code == 0
    assert ids_in(tmp_path / "out/night.results.jsonl") == ["a"]
