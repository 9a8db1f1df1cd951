"""Inputs such as users send, which differ at each call, so that no cache or short cut of the gateway's flatters it."""

import base64
import datetime
import inspect
import io
import random
from enum import Enum
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Literal

from PIL import Image
from pydantic import BaseModel, Field, create_model

chance = random.Random(0)

_ENGLISH = [" ".join(each.split()) for topic in topics.values() for each in topic.split("\n\n") if len(each) > 150]
_OTHERS = (
    "Der Zug nach Zürich fällt heute aus, weil Schnee die Gleise blockiert. Können Sie früher abreisen?",
    "Nous avons reçu votre colis hier, mais l\u2019écran était fêlé : « que faire ? », demande ma sœur.",
    "Поезд опоздал на сорок минут, поэтому встречу перенесли на следующее утро.",
    "请在周五之前把合同寄到上海办公室。如果来不及就先发一份扫描件。",
    "明日の会議は午後三時からです。資料は事前にメールでお送りします。",
    "주문하신 상품은 내일 오전에 도착할 예정입니다. 주소를 다시 확인해 주세요.",
    "وصلت الشحنة إلى الميناء صباح اليوم، وسيبدأ التفريغ بعد الظهر.",
    "कल रात तेज़ बारिश हुई, इसलिए आज स्कूल देर से खुलेगा।",
    "Shipped 🎉🚀 thanks, all 👩🏽‍💻👨‍👩‍👧 and see you in Lisbon 🇵🇹 ❤️",
)
_SOURCES = [file for file in sorted(Path(inspect.__file__).parent.glob("*.py")) if file.stat().st_size > 20_000]


def label() -> str:
    return f"n{chance.getrandbits(40):x}"


def prose(length: int) -> str:
    """Paragraphs of Python's manual, among sentences in other scripts."""
    text = label()
    while len(text) < length:
        text += f" {chance.choice(_OTHERS)} {chance.choice(_OTHERS)} {chance.choice(_ENGLISH)}\n"
    return text[:length].strip()


def code(length: int) -> str:
    """From the standard library."""
    text = ""
    while len(text) < length:
        source = chance.choice(_SOURCES).read_text()
        text += source[chance.randrange(len(source) // 2) :]
    return text[:length]


def form() -> type[BaseModel]:
    """Its schema has references, unions, formats and bounds."""

    def described(kind: Any, **bounds: Any) -> Any:
        return kind, Field(description=prose(80), **bounds)

    state = Enum(label(), {name: name for name in (label(), label(), label())})
    place = create_model(label(), street=described(str, max_length=80), postcode=described(str | None))
    person = create_model(label(), name=described(str), home=described(place), born=described(datetime.date | None))
    line = create_model(label(), unit=described(Literal["kg", "m"]), count=described(int, ge=1, le=99))
    parts = {"buyer": person, "seller": person | None, "lines": list[line], "state": state, "to": place | person}
    return create_model(label(), **{name: described(kind) for name, kind in parts.items()})


def tools(count: int, schema_field: str) -> list[dict[str, Any]]:
    return [
        {"name": f"tool_{number}", "description": prose(300), schema_field: form().model_json_schema()}
        for number in range(count)
    ]


def photo(pixels: int) -> bytes:
    """A JPEG with broad shapes and fine grain, which compresses as a camera's does."""
    size = (round((pixels * 4 / 3) ** 0.5), round((pixels * 3 / 4) ** 0.5))
    shapes = Image.frombytes("RGB", (32, 24), chance.randbytes(32 * 24 * 3)).resize(size, Image.Resampling.BILINEAR)
    grain = Image.frombytes("L", size, chance.randbytes(size[0] * size[1])).convert("RGB")
    Image.blend(shapes, grain, 0.1).save(file := io.BytesIO(), "jpeg", quality=90)
    return file.getvalue()


def photo_url(pixels: int) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(photo(pixels)).decode()}"
