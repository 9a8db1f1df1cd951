"""The same question, in the words of each front."""

import json

from tests.support.wire import events_of

FRONTS = ["chat", "responses", "messages"]
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


def question(front, model, say="Hi", **fields):
    said = [{"role": "user", "content": say}]
    own = {"chat": {"messages": said}, "responses": {"input": said}, "messages": {"messages": said, "max_tokens": 4000}}
    return {"model": model, **own[front], **fields}


def post(gateway, front, model, say="Hi", headers=None, **fields):
    return gateway.http.post(PATHS[front], content=json.dumps(question(front, model, say, **fields)), headers=headers)


def ending(front, response):
    """Of a plain reply or a stream."""
    is_stream = response.headers["content-type"] == "text/event-stream"
    events = events_of(response) if is_stream else [response.json()]
    if any(event != "[DONE]" and event.get("error") for event in events):
        return "error"
    if front == "chat":
        return events[-2 if is_stream else 0]["choices"][0]["finish_reason"]
    if front == "responses":
        return events[-1].get("response", events[-1])["status"]
    return events[-2]["delta"]["stop_reason"] if is_stream else events[0]["stop_reason"]
