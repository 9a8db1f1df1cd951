"""A client for batches."""

import json
from dataclasses import dataclass

import openai

from tests.support.servers import GEMINI, wait_until

CHAT = "/v1/chat/completions"
ENDED = ("completed", "failed", "expired", "cancelled")


def line(custom_id, say="Hello", model=GEMINI, **fields):
    body = {"model": model, "messages": [{"role": "user", "content": say}], **fields}
    return {"custom_id": custom_id, "method": "POST", "url": CHAT, "body": body}


def lines(count, say="Hello", **fields):
    return [line(f"id-{number}", f"{say} <{number}>", **fields) for number in range(count)]


def as_file(requests):
    return requests if isinstance(requests, bytes) else "".join(f"{json.dumps(each)}\n" for each in requests).encode()


@dataclass
class BatchClient:
    sdk: openai.OpenAI

    def upload(self, requests):
        return self.sdk.files.create(file=("requests.jsonl", as_file(requests)), purpose="batch").id

    def start(self, requests, endpoint=CHAT, window="24h", **options):
        file_id = self.upload(requests)
        return self.sdk.batches.create(input_file_id=file_id, endpoint=endpoint, completion_window=window, **options)

    def when(self, batch, condition):
        return wait_until(lambda: condition(now := self.sdk.batches.retrieve(batch.id)) and now, 60)

    def ended(self, batch):
        return self.when(batch, lambda now: now.status in ENDED)

    def results(self, batch):
        """The output and the errors, by `custom_id`. It checks that each request is in exactly one."""
        batch = self.ended(batch)
        texts = [
            self.sdk.files.content(each).text if each else "" for each in (batch.output_file_id, batch.error_file_id)
        ]
        output, errors = ([json.loads(each) for each in text.splitlines()] for text in texts)
        counts = batch.request_counts
        assert (len(output), len(errors)) == (counts.completed, counts.failed)
        assert len({each["custom_id"] for each in output + errors}) == len(output + errors) == counts.total
        return ({each["custom_id"]: each for each in some} for some in (output, errors))


def client_for(gateway, key="unused"):
    options = {"max_retries": 0, "http_client": gateway.http, "_strict_response_validation": True}
    return BatchClient(openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=key, **options))
