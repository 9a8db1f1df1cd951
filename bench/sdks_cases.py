"""What each SDK is asked to do. A case takes a size, 1 for a small input, and tells whether the reply was right."""

import base64
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import anthropic
import httpx
import openai
import orjson
from google import genai

from adapters.fronts.chat.audio import as_wav_file
from bench.calls import MODELS
from bench.lab import KEY
from bench.replies import Json
from bench.sdks_inputs import chance, code, form, label, photo, photo_url, prose, tools

GEMINI, CLAUDE = MODELS["gemini"], MODELS["claude"]
CLIENT_ID = "sdks"
"""The history finds the cases' requests by it."""
POLL_SECONDS = 0.05


class Clients(ExitStack):
    def __init__(self, url: str) -> None:
        super().__init__()
        headers = {"x-client-request-id": CLIENT_ID}
        options: Json = {"api_key": KEY, "max_retries": 0, "default_headers": headers}
        self.openai = self.enter_context(openai.OpenAI(base_url=f"{url}/v1", **options))
        self.anthropic = self.enter_context(anthropic.Anthropic(base_url=url, **options))
        self.google = self.enter_context(genai.Client(api_key=KEY, http_options={"base_url": url, "headers": headers}))
        self.http = self.enter_context(httpx.Client(base_url=url, headers=headers | {"x-api-key": KEY}, timeout=60))

    def json(self, path: str, body: object = None) -> Any:
        return self.http.request("POST" if body else "GET", path, json=body).raise_for_status().json()


class Question(str):
    """The emulator answers with its start, and then with filler."""

    def is_answered(self, reply: str | None) -> bool:
        return " ".join(self.split()[:4]) in " ".join((reply or "").split())


def question(size: int, length: int = 200) -> Question:
    return Question(f"{prose(length)} [words={30 + 10 * size}]")


def talk(size: int, asked: str) -> list[Json]:
    """Two turns and 3,000 characters for each unit of size past the first."""
    turns = [turn for _ in range(size - 1) for turn in (("user", prose(1000)), ("assistant", code(2000)))]
    return [{"role": role, "content": text} for role, text in (*turns, ("user", asked))]


def contents(size: int, asked: str) -> list[Json]:
    roles = {"user": "user", "assistant": "model"}
    return [{"role": roles[each["role"]], "parts": [{"text": each["content"]}]} for each in talk(size, asked)]


def chat(sdk: Clients, size: int, model: str, stream: bool) -> bool:
    reply = sdk.openai.chat.completions.create(model=model, messages=talk(size, asked := question(size)), stream=stream)
    if stream:
        return asked.is_answered("".join(each.delta.content or "" for chunk in reply for each in chunk.choices))
    return asked.is_answered(reply.choices[0].message.content)


def chat_tools(sdk: Clients, size: int, model: str, strict: bool = False) -> bool:
    """A call, and then its result."""
    offered = [{"type": "function", "function": each | {"strict": strict}} for each in tools(size, "parameters")]
    create = partial(sdk.openai.chat.completions.create, model=model, tools=offered)
    called = create(messages=(messages := talk(1, prose(200)))).choices[0].message
    result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": (mark := label()) + code(1000 * size)}
    return mark in create(messages=[*messages, called, result]).choices[0].message.content


def chat_parse(sdk: Clients, size: int, model: str) -> bool:
    reply = sdk.openai.chat.completions.parse(model=model, messages=talk(size, prose(200)), response_format=form())
    return reply.choices[0].message.parsed is not None


def chat_photo(sdk: Clients, size: int, model: str) -> bool:
    image = {"type": "image_url", "image_url": {"url": photo_url(100_000 * size)}}
    messages = [{"role": "user", "content": [image, {"type": "text", "text": (asked := question(1))}]}]
    reply = sdk.openai.chat.completions.create(model=model, messages=messages)
    return asked.is_answered(reply.choices[0].message.content)


def responses(sdk: Clients, size: int, stream: bool) -> bool:
    reply = sdk.openai.responses.create(model=GEMINI, input=talk(size, asked := question(size)), stream=stream)
    response = list(reply)[-1].response if stream else reply
    return asked.is_answered(response.output_text) and response.store


def responses_continued(sdk: Clients, size: int) -> bool:
    last, offered = None, [{"type": "function", **each} for each in tools(1 + size // 5, "parameters")]
    create = partial(sdk.openai.responses.create, model=GEMINI, tools=offered, tool_choice="none")
    for _ in range(2 + size // 10):
        last = create(input=(asked := question(1, 30 * size + 200)), previous_response_id=last and last.id)
    return asked.is_answered(sdk.openai.responses.retrieve(last.id).output_text)


def completions(sdk: Clients, size: int, stream: bool) -> bool:
    reply = sdk.openai.completions.create(
        model=GEMINI, prompt=(asked := question(size, 3000 * size)), max_tokens=8000, stream=stream
    )
    return asked.is_answered("".join(each.text for part in (reply if stream else [reply]) for each in part.choices))


def embeddings(sdk: Clients, size: int, model: str, tokens: bool = False) -> bool:
    """LangChain sends tokens."""
    texts = [chance.choices(range(100_000), k=250) if tokens else prose(1000) for _ in range(size)]
    return len({tuple(each.embedding) for each in sdk.openai.embeddings.create(model=model, input=texts).data}) == size


def images(sdk: Clients, size: int, stream: bool, edit: bool) -> bool:
    side = 1024 if size == 1 else 2048
    create = partial(sdk.openai.images.edit, image=photo(100_000 * size)) if edit else sdk.openai.images.generate
    reply = create(
        model="gemini-3.1-flash-image", prompt=f"[image=photo] {prose(200)}", size=f"{side}x{side}", stream=stream
    )
    image = base64.b64decode((list(reply) if stream else reply.data)[-1].b64_json)
    return image.startswith(b"\x89PNG") and int.from_bytes(image[16:20]) == side


def speech(sdk: Clients, size: int, stream: bool) -> bool:
    fields = {"input": prose(30 + 10 * size), "stream_format": "sse" if stream else "audio"}
    sound = sdk.openai.audio.speech.create(model="gemini-3.8-flash-tts", voice="nova", **fields).content
    return len(sound) > 1000 * size and (not stream or b"speech.audio.done" in sound)


def transcription(sdk: Clients, size: int, stream: bool) -> bool:
    file = ("a.wav", as_wav_file(chance.randbytes(size * 5 * 32_000), 16_000))
    reply = sdk.openai.audio.transcriptions.create(model="gemini-3.5-transcribe", file=file, stream=stream)
    return "the emulator heard" in (list(reply)[-1] if stream else reply).text


def files(sdk: Clients, size: int) -> bool:
    file = sdk.openai.files.create(file=("a.jpg", data := photo(100_000 * size)), purpose="user_data")
    return sdk.openai.files.content(file.id).content == data and sdk.openai.files.delete(file.id).deleted


def polls() -> Iterator[None]:
    for _ in range(round(30 / POLL_SECONDS)):
        yield time.sleep(POLL_SECONDS)
    raise TimeoutError


def batches(sdk: Clients, size: int) -> bool:
    asked, url = {label(): question(1, 1000) for _ in range(size)}, "/v1/chat/completions"
    lines = [{"custom_id": id, "url": url, "body": {"model": GEMINI, "messages": talk(1, asked[id])}} for id in asked]
    file = sdk.openai.files.create(file=("a.jsonl", b"\n".join(map(orjson.dumps, lines))), purpose="batch")
    batch = sdk.openai.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h")
    output = next(filter(None, (sdk.openai.batches.retrieve(batch.id).output_file_id for _ in polls())))
    results = map(orjson.loads, sdk.openai.files.content(output).content.splitlines())
    replies = {each["custom_id"]: each["response"]["body"]["choices"][0]["message"]["content"] for each in results}
    return all(asked[id].is_answered(replies[id]) for id in asked)


def messages(sdk: Clients, size: int, model: str, stream: bool) -> bool:
    fields = {"model": model, "max_tokens": 8000, "messages": talk(size, asked := question(size))}
    fields |= {"tools": tools(1 + size // 5, "input_schema"), "tool_choice": {"type": "none"}}
    if not stream:
        return asked.is_answered(sdk.anthropic.messages.create(**fields).content[-1].text)
    with sdk.anthropic.messages.stream(**fields) as events:
        return asked.is_answered(events.get_final_text())


def count_tokens(sdk: Clients, size: int, model: str) -> bool:
    return sdk.anthropic.messages.count_tokens(model=model, messages=talk(size, prose(400))).input_tokens > 50 * size


def anthropic_files(sdk: Clients, size: int) -> bool:
    """One is uploaded, asked about and deleted."""
    file = sdk.anthropic.files.upload(file=("a.txt", code(3000 * size).encode(), "text/plain"))
    parts = [{"type": "text", "text": (asked := question(1))}]
    parts += [{"type": "document", "source": {"type": "file", "file_id": file.id}}]
    reply = sdk.anthropic.messages.create(model=CLAUDE, max_tokens=8000, messages=[{"role": "user", "content": parts}])
    return asked.is_answered(reply.content[-1].text) and sdk.anthropic.files.delete(file.id).id == file.id


def message_batches(sdk: Clients, size: int) -> bool:
    asked, api = {label(): question(1, 1000) for _ in range(size)}, sdk.anthropic.messages.batches
    fields = {"model": CLAUDE, "max_tokens": 8000}
    batch = api.create(
        requests=[{"custom_id": id, "params": fields | {"messages": talk(1, asked[id])}} for id in asked]
    )
    next(True for _ in polls() if api.retrieve(batch.id).processing_status == "ended")
    replies = {each.custom_id: each.result.message.content[-1].text for each in api.results(batch.id)}
    return all(asked[id].is_answered(replies[id]) for id in asked)


def generate_content(sdk: Clients, size: int, stream: bool) -> bool:
    fields, api = {"model": GEMINI, "contents": contents(size, asked := question(size))}, sdk.google.models
    replies = api.generate_content_stream(**fields) if stream else [api.generate_content(**fields)]
    return asked.is_answered("".join(each.text or "" for each in replies))


def google_count(sdk: Clients, size: int) -> bool:
    return sdk.google.models.count_tokens(model=GEMINI, contents=contents(size, prose(400))).total_tokens > 50 * size


def embed_content(sdk: Clients, size: int) -> bool:
    reply = sdk.google.models.embed_content(model="gemini-embedding-001", contents=[prose(1000) for _ in range(size)])
    return len({tuple(each.values) for each in reply.embeddings}) == size


def interactions(sdk: Clients, size: int, stream: bool) -> bool:
    reply = sdk.google.interactions.create(model=GEMINI, input=(asked := question(size, 3000 * size)), stream=stream)
    if stream:
        return asked.is_answered("".join(getattr(getattr(each, "delta", None), "text", "") for each in reply))
    return asked.is_answered(reply.output_text)


def video(sdk: Clients, size: int, stream: bool) -> bool:
    prompt = f"{prose(200)} [seconds=0] [video_mb={(megabytes := 1 + size // 10)}]"
    reply = sdk.google.interactions.create(model="gemini-omni-1.2-flash", input=prompt, stream=stream)
    parts = [getattr(each, "delta", None) for each in reply] if stream else [reply.output_video]
    return sum(len(getattr(each, "data", None) or "") for each in parts) > megabytes * 10**6


def rerank(sdk: Clients, size: int) -> bool:
    documents = [*(prose(1000) for _ in range(4 * size)), query := f"{label()} {label()}"]
    return sdk.json("/v1/rerank", {"query": query, "documents": documents})["results"][0]["index"] == 4 * size


def explain(sdk: Clients, size: int) -> bool:
    sent = sdk.json("/v1/explain", {"model": GEMINI, "messages": talk(size, asked := prose(200))})["body"]
    return sent["contents"][-1]["parts"] == [{"text": asked}]


def keys(sdk: Clients, size: int) -> bool:
    """Some are made, and then listed. Each use's names come after those of the last."""
    prefix = f"t{time.time_ns()}"
    names = [sdk.json("/v1/keys", {"name": f"{prefix}-{each}"})["name"] for each in range(1 + size // 5)]
    return [each["name"] for each in sdk.json(f"/v1/keys?after={prefix}")["data"]] == sorted(names)


def reading(path: str, field: str, sdk: Clients, size: int) -> bool:
    return field in sdk.json(path.format(size=5 * size))


Case = Callable[[Clients, int], bool]


def by_mode(name: str, case: Callable[..., bool], **fields: object) -> dict[str, Case]:
    return {f"{name}/{mode}": partial(case, stream=mode == "stream", **fields) for mode in ("plain", "stream")}


def by_model(name: str, case: Callable[..., bool], **fields: object) -> dict[str, Case]:
    return {f"{name}/{provider}": partial(case, model=MODELS[provider], **fields) for provider in ("gemini", "claude")}


CASES: dict[str, Case] = {
    **by_mode("openai/chat/gemini", chat, model=GEMINI),
    **by_mode("openai/chat/claude", chat, model=CLAUDE),
    **by_mode("openai/chat/open", chat, model=MODELS["open"]),
    **by_model("openai/tools", chat_tools),
    **by_model("openai/strict-tools", chat_tools, strict=True),
    **by_model("openai/parse", chat_parse),
    **by_model("openai/photo", chat_photo),
    **by_mode("openai/responses", responses),
    "openai/responses/continued": responses_continued,
    **by_mode("openai/completions", completions),
    "openai/embeddings/gemini": partial(embeddings, model="gemini-embedding-2"),
    "openai/embeddings/tokens": partial(embeddings, model="text-embedding-005", tokens=True),
    "openai/models": lambda sdk, _: GEMINI in {each.id for each in sdk.openai.models.list()},
    **by_mode("openai/images", images, edit=False),
    **by_mode("openai/edits", images, edit=True),
    **by_mode("openai/speech", speech),
    **by_mode("openai/transcription", transcription),
    "openai/files": files,
    "openai/batches": batches,
    **by_mode("anthropic/messages/claude", messages, model=CLAUDE),
    **by_mode("anthropic/messages/gemini", messages, model=GEMINI),
    **by_model("anthropic/count", count_tokens),
    "anthropic/models": lambda sdk, _: CLAUDE in {each.id for each in sdk.anthropic.models.list()},
    "anthropic/files": anthropic_files,
    "anthropic/batches": message_batches,
    **by_mode("google/generate", generate_content),
    "google/count": google_count,
    "google/embed": embed_content,
    **by_mode("google/interactions", interactions),
    **by_mode("google/video", video),
    "http/rerank": rerank,
    "http/explain": explain,
    "http/keys": keys,
    "http/usage": partial(reading, "/v1/usage", "data"),
    "http/requests": partial(reading, "/v1/requests?limit={size}", "data"),
    "http/capacity": partial(reading, "/v1/capacity", "worker"),
    "http/openapi": partial(reading, "/openapi.json", "paths"),
}
