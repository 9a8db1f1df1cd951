"""Finds what an upstream body would use the Google identity for.

Fields are known by name, without case or underscores, together with the field that holds them. A field that
is not known here is still checked if its value looks like a bucket URL or a resource name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import chain
from operator import methodcaller
from typing import Any

from adapters.core import Json, text_of, write_text
from adapters.core.jsonio import LongNumber
from adapters.core.limits import Urls, too_many
from gateway.guard.locations import Use, location_use


class _Kind(Enum):
    DATA = auto()  # The caller's own JSON, which Vertex does not act on.
    PROSE = auto()  # Text, though blocks may stand in its place.
    RESULT = auto()  # A tool's result in Interactions: data, or media blocks.
    LOCATION = auto()
    MODEL = auto()
    IMPLICIT = auto()  # Uses the identity without naming a resource.
    OTHER = auto()


# Reading an enum's member is slow, and these are read for every field.
_DATA, _PROSE, _OTHER = _Kind.DATA, _Kind.PROSE, _Kind.OTHER


def _table(rows: dict[Any, str]) -> dict[str, Any]:
    return {field: meaning for meaning, fields in rows.items() for field in fields.split()}


# A string in place of a kind is the setting that must list the field's value.
_FIELDS: dict[str, _Kind | str] = _table(
    {
        _Kind.DATA: """
            .labels .metadata parts.partmetadata webhookconfig.usermetadata tools.headers
            functioncall.args functioncall.partialargs functionresponse.response toolcall.args
            toolresponse.response content.input input.arguments steps.arguments toolcalls.function
            messages.functioncall content.citations content.annotations messages.annotations
            tools.functiondeclarations tools.function tools.parameters tools.inputschema tools.inputexamples
            .functions generationconfig.responseschema generationconfig.responsejsonschema
            responseformat.schema responseformat.jsonschema format.schema outputformat.schema text.schema
            text.jsonschema""",
        _Kind.PROSE: """
            text content input output system systeminstruction instructions prompt negativeprompt thinking
            reasoningcontent refusal description title context displayname filename code stop stopsequences
            source.data inlinedata.data content.source thoughtsignature content.signature""",
        _Kind.RESULT: "input.result steps.result",
        _Kind.LOCATION: "sources.source",
        _Kind.MODEL: "model modelname",
        _Kind.IMPLICIT: ".environment authtype googleserviceaccountconfig enablebigquerytool",
        "cached_contents": "cachedcontent",
        "retrieval_stores": """
            ragcorpus ragcorpora datastore datastores vertexaisearch.engine vertexaisearchconfig.engine
            filesearchstorenames externalapi.endpoint""",
        "webhooks": "webhookconfig.uris webhookconfig.uri webhookconfig.url pubsubtopic",
        "resources": """
            apikeysecret apikeysecretversion credentialsecret credential serviceaccount prompttemplatename
            responsetemplatename kmskeyname environmentid""",
    }
)
MAX_DISTINCT_FIELDS = 10_000
_has_slash = methodcaller("__contains__", "/")
_LONGEST_FIELD = 64  # Longer than any that Vertex has.
_TEXT, _OBJECTS, _LISTS = {str}, {dict}, {list, tuple}
_LOCATION_ENDINGS = ("uri", "uris", "url", "urls", "uriprefix")
# A bucket named under one of these top-level fields is read. Anywhere else it is taken to be written.
_INPUTS = re.compile("contents?|messages|input|instances|requests|system(instruction)?|environment")
_MEDIA_BLOCKS = ("image", "video", "audio", "document")
_WITHOUT_IDENTITY = ("remote", "NO_AUTH", "API_KEY_AUTH", "HTTP_BASIC_AUTH", "AUTH_TYPE_UNSPECIFIED")

_URL = re.compile(r"\s*[a-z][a-z0-9+.-]{0,30}:/", re.IGNORECASE)
_DATA_URL = re.compile(r"\s*data:", re.IGNORECASE)
_RESOURCE = re.compile(r"\s*(//[a-z.-]+/|/)?projects/[^/\s]+/", re.IGNORECASE)
_PUBLISHED = re.compile(r"projects/[\w.:-]+/locations/[\w-]+/publishers/[\w-]+/models/\w[\w.@-]*(/operations/[\w-]+)?")
_ENDPOINT = re.compile(r"(?:.*/)?endpoints/(.*)|(?:.*/)?([0-9]+)", re.IGNORECASE | re.DOTALL)


def uses_in(body: Json, inert: tuple[str, ...]) -> Iterator[tuple[Use, str]]:
    """Each with its field. A history is hundreds of like objects, so a field is judged once for all its values."""
    pending = [
        ([{top: value}], "", "gcs_read" if _INPUTS.fullmatch(_plain(top)) else "gcs_write")
        for top, value in body.items()
        if top not in inert
    ]
    urls, fields = Urls(), 0
    for nodes, parent, access in pending:
        columns = _columns(nodes)
        if (fields := fields + len(columns)) > MAX_DISTINCT_FIELDS:
            raise too_many(MAX_DISTINCT_FIELDS, "different fields outside its schemas and tool data")
        for field, column in columns.items():
            name, kind = _classify(parent, field[-_LONGEST_FIELD:])
            if kind is _DATA:
                continue
            values, types = _flat(column)
            if types <= _TEXT and (kind is _PROSE or (kind is _OTHER and not any(map(_has_slash, values)))):
                continue
            if kind is _OTHER and types <= _OBJECTS:
                pending.append((values, name, access))
            elif kind is _Kind.RESULT:
                pending.append(([block for each in values for block in _media_blocks(each)], "content", access))
            else:
                for each in () if kind is _PROSE else values:
                    if use := _use(kind, name, each, access, urls):
                        yield use, field
                pending.append(([each for each in values if _is_read(name, each)], name, access))


def _plain(field: str) -> str:
    return field.replace("_", "").lower()


def _columns(nodes: list[Json]) -> dict[str, list[Any]]:
    columns = defaultdict(list)
    for node in nodes:
        for field in node:
            columns[field].append(node[field])
    return columns


@lru_cache(maxsize=1024)
def _classify(parent: str, field: str) -> tuple[str, _Kind | str]:
    """The field's plain name, and its kind."""
    name = _plain(field) or "_"
    unknown = _Kind.LOCATION if name.endswith(_LOCATION_ENDINGS) else _Kind.OTHER
    return name, _FIELDS.get(f"{parent}.{name}") or ("." not in name and _FIELDS.get(name)) or unknown


def _flat(values: list[Any]) -> tuple[list[Any], set[type]]:
    """With lists' items in their place, and the types left. Vertex takes one value where a list is due."""
    types = {*map(type, values)}
    if types.isdisjoint(_LISTS):
        return values, types
    if types <= _LISTS:
        return _flat([*chain.from_iterable(values)])
    inner, inner_types = _flat([each for each in values if type(each) in _LISTS])
    return [each for each in values if type(each) not in _LISTS] + inner, (types - _LISTS) | inner_types


def _media_blocks(result: Any) -> Iterator[Json]:
    if isinstance(result, dict):
        for block in _flat([result, result.get("items"), result.get("content")])[0]:
            if isinstance(block, dict) and text_of(block.get("type")).lower() in _MEDIA_BLOCKS:
                yield block


def _is_read(name: str, value: Any) -> bool:
    """Whether to look inside. Claude's record of a page that it found has a URL, which is not fetched again."""
    if not isinstance(value, dict):
        return False
    is_search_result = "url" in value and value.get("type") == "web_search_result" and "encrypted_content" in value
    return not (is_search_result and name == "content")


def _use(kind: _Kind | str, name: str, value: Any, access: str, urls: Urls) -> Use | None:
    if kind is _Kind.IMPLICIT:
        return _implicit_use(name, value)
    if isinstance(kind, str):
        if not isinstance(value, str | int | LongNumber) or value == "":
            return None
        urls.add(wanted := value if isinstance(value, str) else write_text(value))
        return Use(kind, wanted)
    if not isinstance(value, str) or not (start := value.lstrip()[:40]) or _DATA_URL.match(start):
        return None
    if kind is _OTHER and not (_URL.match(start) or _RESOURCE.match(value)):
        return None
    if kind is _Kind.MODEL and "/" not in value and not value.strip().isdigit():
        return None
    urls.add(value)
    if kind is _Kind.MODEL and (endpoint := _ENDPOINT.fullmatch(value.strip())):
        return Use("endpoints", endpoint[1] or endpoint[2] or value)
    if _RESOURCE.match(value):
        return None if _PUBLISHED.fullmatch(value) else Use("resources", value)
    if kind is _Kind.LOCATION or _URL.match(value):
        return location_use(value.strip(), "gcs_write" if re.search("output|destination", name) else access)
    return None


def _implicit_use(name: str, value: Any) -> Use | None:
    if name == "googleserviceaccountconfig":
        named = isinstance(value, dict) and any(value.get(key) for key in ("serviceAccount", "service_account"))
        return None if named or value is None else Use("resources", "default-service-account")
    if name == "enablebigquerytool":
        return Use("resources", "bigquery") if value else None
    harmless = not isinstance(value, str | int | LongNumber) or value in _WITHOUT_IDENTITY
    return None if harmless else Use("resources", str(value))
