"""Parts of chat requests."""

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
AUDIO = {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}}
PDF = {"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERi0xLjQ="}}
OLD_CLAUDE = "claude-sonnet-4-5"
SCHEMA = {
    "type": "object",
    "properties": {"code": {"type": "string", "maxLength": 9}},
    "required": ["code"],
    "additionalProperties": False,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "airport", "schema": SCHEMA, "strict": True}}
STRICT = {"type": "function", "function": {"name": "book", "parameters": SCHEMA, "strict": True}}


def user(content):
    return {"role": "user", "content": content}


def calling(*ids, arguments='{"city":"Oslo"}', content=None):
    function = {"name": "get_weather", "arguments": arguments}
    calls = [{"id": each, "type": "function", "function": function} for each in ids]
    return {"role": "assistant", "content": content, "tool_calls": calls}


def result(call_id, content="Sunny"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def link(url):
    return {"type": "image_url", "image_url": {"url": url}}
