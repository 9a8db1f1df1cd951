"""Upstream replies written by hand, and the gateway's streams read without an SDK."""

import json


def gemini(*parts, finish=None, usage=None, **candidate):
    candidate |= {"content": {"role": "model", "parts": list(parts)}} if parts else {}
    candidate |= {"finishReason": finish} if finish else {}
    return {"candidates": [candidate], **({"usageMetadata": usage} if usage else {})}


def raw(body, status=200, content_type="application/json", times=None):
    text = body if isinstance(body, str) else json.dumps(body)
    return {"raw": {"status": status, "content_type": content_type, "body": text}, "times": times}


def sse(*events, **options):
    """A string goes out as it is."""
    frames = [
        each if isinstance(each, str) else f"data: {json.dumps(each, ensure_ascii=False)}\r\n\r\n" for each in events
    ]
    return raw("".join(frames), content_type="text/event-stream", **options)


def events_of(response):
    frames = [line[6:] for line in response.content.split(b"\n") if line.startswith(b"data: ")]
    return ["[DONE]" if frame == b"[DONE]" else json.loads(frame) for frame in frames]
