"""What Gemini's image models draw."""

from collections import Counter

from gateway.emulator.wire import Exchange, Json

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="


def draw(exchange: Exchange, body: Json, parts: list[Json], produced: Counter[str], ending: Json) -> None:
    """Add a picture to a reply's parts and its tokens, or change its ending."""
    parts.append({"inlineData": {"mimeType": "image/png", "data": PNG}})
    produced["IMAGE"] = 1120
