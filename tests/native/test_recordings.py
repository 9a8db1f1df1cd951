"""Recorded replies pass through the meters unchanged, and none passes as complete once its end is cut off."""

import json

import pytest

from adapters.core.errors import ApiError
from adapters.core.sse import Splitter
from adapters.providers.claude.meter import ClaudeMeter
from adapters.providers.gemini.meter import GeminiMeter
from adapters.providers.openapi.meter import OpenapiMeter
from tests.support.recordings import recordings

METERS = {"gemini": GeminiMeter, "claude": ClaudeMeter, "openapi": OpenapiMeter}
ENDS = (b'"finishReason"', b'"blockReason', b'"message_delta"', b'"finish_reason":"', b'"finish_reason": "')


def split(stream):
    splitter = Splitter()
    return splitter.feed(stream) + splitter.close()


def relayed(meter, events):
    return split(b"".join([meter.event(data) for data in events]) + meter.close())


def parsed(events):
    return [json.loads(data) for data in events if data != b"[DONE]"]


@pytest.mark.parametrize(
    "recording",
    [each for each in recordings(*METERS) if not each.values[0] or each.values[0]["response"]["status"] == 200],
)
def test_recording(recording):
    new_meter, body = METERS[recording["dialect"]], recording["response"]["body"].encode()
    meter = new_meter()
    if not recording["stream"]:
        meter.plain(body)
    else:
        events = split(body)
        end = next((place for place, data in enumerate(events) if any(mark in data for mark in ENDS)), None)
        with pytest.raises(ApiError):
            relayed(new_meter(), events[:end])
        if end is None or any(each.get("error") for each in parsed(events)):
            with pytest.raises(ApiError):
                relayed(meter, events)
            return
        assert parsed(relayed(meter, events)) == parsed(events)
    if any(count in body for count in (b'"promptTokenCount"', b'"input_tokens"', b'"prompt_tokens"')):
        assert meter.reported().input > 0
