"""From a request's documents to the texts that Google is to rank."""

from typing import Any

from adapters.catalog import Model
from adapters.core import Adjustments, Json, dumps, invalid
from adapters.core.usage import CHARACTERS_PER_TOKEN
from adapters.rerank.request import RerankRequest

USUAL_WINDOW = 1024
FEWEST_BYTES_PER_TOKEN = 3
"""Google neither counts a text's tokens nor says that it cut one, so this errs towards a warning."""
MOST_BYTES_PER_TOKEN = 12
"""What lies beyond this would not be read, and could make a call too large."""
MAX_NAMED = 10


class Documents:
    """Each text is sent, and paid for, once. An empty one is not sent: Google would refuse the whole call."""

    def __init__(self, request: RerankRequest, model: Model) -> None:
        self._model_id, self._window = model.id, model.profile.context_window or USUAL_WINDOW
        self._fields = list(dict.fromkeys(request.get("rank_fields") or ["text"]))
        asked = request.get("max_tokens_per_doc", self._window)
        self._most_characters = asked * CHARACTERS_PER_TOKEN if asked < self._window else None
        self.query, self._is_query_long = self._fitted(request["query"].strip())
        self.indexes: dict[str, list[int]] = {}
        """Of the documents that have each text."""
        self.empty: list[int] = []
        self._long: list[int] = []
        self._shortened: list[int] = []

    def add(self, index: int, document: Any) -> None:
        text = (document if isinstance(document, str) else self._text_of(index, document)).strip()
        if self._most_characters and len(text) > self._most_characters:
            text = text[: self._most_characters]
            self._shortened.append(index)
        text, is_long = self._fitted(text)
        if is_long:
            self._long.append(index)
        (self.indexes.setdefault(text, []) if text else self.empty).append(index)

    def adjustments(self) -> Adjustments:
        found, limit = {}, f"{self._model_id} reads only the first {self._window:,} tokens"
        if self._is_query_long:
            found["query"] = f"{limit}, and the query may be longer"
        if self._long:
            found["documents"] = f"{limit}, and these may be longer: {_listed(self._long)}"
        if self._shortened:
            how = f"a token is taken to be {CHARACTERS_PER_TOKEN} characters"
            found["max_tokens_per_doc"] = f"{how}, and these documents were cut: {_listed(self._shortened)}"
        return found

    def emulated(self) -> dict[str, str]:
        ways = [f"these are empty, and score 0 without being sent: {_listed(self.empty)}"] if self.empty else []
        if repeats := sorted(index for indexes in self.indexes.values() for index in indexes[1:]):
            ways.append(f"these repeat an earlier one, and share its score: {_listed(repeats)}")
        return {"documents": "; ".join(ways)} if ways else {}

    def _text_of(self, index: int, document: Any) -> str:
        given: Json = document if isinstance(document, dict) else {}
        values = {name: value for name in self._fields if (value := given.get(name)) is not None}
        if not values:
            param, fields = f"documents[{index}]", " or ".join(map(repr, self._fields))
            raise invalid(f"'{param}' must be a text, or an object with {fields}.", param, "invalid_value")
        texts = {name: value if isinstance(value, str) else dumps(value).decode() for name, value in values.items()}
        if len(self._fields) == 1:
            return texts[self._fields[0]]
        return "\n".join(f"{name}: {text}" for name, text in texts.items() if text.strip())

    def _fitted(self, text: str) -> tuple[str, bool]:
        """As much of it as is worth sending, and whether the model may read less than all. A digit is a token."""
        most = self._window * MOST_BYTES_PER_TOKEN
        start = text[:most].encode()[:most]
        others = len(start.translate(None, b"0123456789"))
        if len(start) - others + others / FEWEST_BYTES_PER_TOKEN <= self._window:
            return text, False
        return start.decode(errors="ignore"), True


def _listed(indexes: list[int]) -> str:
    rest = len(indexes) - MAX_NAMED
    return ", ".join(map(str, indexes[:MAX_NAMED])) + (f" and {rest:,} more" if rest > 0 else "")
