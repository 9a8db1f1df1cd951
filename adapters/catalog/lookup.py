"""From a model's name, as a client types it, to its upstream and its profile."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Literal

import yaml

from adapters.catalog.profile import Profile, Purpose
from adapters.core import ApiError, Json, invalid

Upstream = Literal["gemini", "claude", "openapi", "ranking"]
Service = Literal["aiplatform", "discoveryengine"]
"""A Google API. Each has its own hosts and roles, and is enabled by itself."""

# A name becomes part of a URL, so nothing that could steer one gets past this.
_NAME = re.compile(r"([a-z0-9][a-z0-9_-]{0,63}/)?[a-z0-9][a-z0-9._-]{0,127}(@[a-z0-9_-]{1,32})?")
_PREFIX = re.compile(r"(vertex[-_]ai/)?(models/|anthropic/(?=claude-))?")
_RELEASE = re.compile(r"(?P<name>.+?)(?:@(?P<version>.+)|-(?P<date>20\d{6})|-\d{3}|-latest)?")
_VERSION_FIRST = re.compile(r"^claude-([4-9](?:-\d)?)-([a-z]+)")
_NOT_INHERITED = ("version", "retires", "deprecated", "successor", "use_instead")
_UNLISTED = {name: Profile.model_fields[name].default for name in _NOT_INHERITED}
EXAMPLES: dict[Purpose, str] = {
    "chat": "gemini-3.8-flash",
    "embedding": "gemini-embedding-2",
    "video": "gemini-omni-1.2-flash",
    "image": "gemini-3.1-flash-image",
    "speech": "gemini-3.8-flash-tts",
    "transcription": "gemini-3.5-transcribe",
    "rerank": "semantic-ranker-default-005",
}
_LIKELY_PURPOSES = ("chat", "embedding", "video")


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    id: str
    """As Vertex spells it."""
    upstream: Upstream
    profile: Profile
    entry: str | None
    """Its name in the catalogue, if it is listed. Unlike `id`, this is safe as a metric's label."""

    @property
    def service(self) -> Service:
        return "discoveryengine" if self.upstream == "ranking" else "aiplatform"

    @property
    def path(self) -> str:
        """Its resource under a location."""
        if self.upstream == "ranking":
            return "rankingConfigs/default_ranking_config"
        if self.upstream == "openapi":
            return "endpoints/openapi"
        if self.id.startswith("endpoints/"):
            return self.id
        return f"publishers/{'anthropic' if self.upstream == 'claude' else 'google'}/models/{self.id}"


@dataclass(eq=False)
class UnknownModel(ApiError):
    name: str = ""


def unknown_model(name: str, kind: Purpose | None = None) -> ApiError:
    """Its advice is for the `kind` of model that is needed, or for the likeliest kinds if that is not known."""
    kinds = (kind,) if kind else _LIKELY_PURPOSES
    examples = "".join(
        f"For {each}: models: {{{name}: {model}}}. " for each, model in EXAMPLES.items() if each in kinds
    )
    advice = examples and f"To serve it, add an alias to the settings file. {examples}"
    message = f"The model {name} is not a Vertex AI model. {advice}GET /v1/models lists what is served."
    return UnknownModel(404, message, "model_not_found", "model", name=name)


def plain_name(name: str) -> str:
    """The name without letter case, stray spaces or the prefixes that other tools add."""
    return _PREFIX.sub("", name.strip().lower(), count=1)


class Catalog:
    def __init__(self, overrides: Mapping[str, Json] | None = None) -> None:
        """Raises ValueError if an override is not a valid profile."""
        data = _data()
        self._unlisted: dict[str, str] = data["unlisted"]
        self._unsupported: list[str] = data["unsupported"]
        self._profiles: dict[str, Profile] = {}
        self._by_bare_id: dict[str, str] = {}
        for name, fields in [*data["models"].items(), *(overrides or {}).items()]:
            self._add(self._full_name(name), fields)

    def listed(self, today: str) -> Iterator[Model]:
        """The models that Vertex serves on that day (YYYY-MM-DD)."""
        for name, profile in self._profiles.items():
            if name[0] != "." and not profile.use_instead and (profile.retires or "9999") > today:
                yield self.find(name)

    def find(self, typed: str) -> Model:
        name = plain_name(typed)
        if not _NAME.fullmatch(name) or ".." in name or re.match(r"endpoints/(?!\d+$)", name):
            raise invalid(f"{typed[:200]!r} is not a valid model name.", "model", "invalid_model")
        name = _in_anthropics_spelling(self._by_bare_id.get(name, name))
        entry, profile = self._look_up(name)
        if profile is None:
            raise self._unknown(name)
        if profile.use_instead:
            instead = " or ".join(profile.use_instead)
            raise invalid(f"Vertex AI does not serve {name}. Use {instead}.", "model", "unsupported_model")
        if profile.family == "claude":
            release = _RELEASE.fullmatch(name)
            assert release
            version = release["version"] or release["date"] or profile.version
            return Model(release["name"] + (f"@{version}" if version else ""), "claude", profile, entry)
        if profile.kind == "rerank":
            return Model(name.removeprefix("google/"), "ranking", profile, entry)
        through_openapi = "/" in name and not name.startswith("endpoints/") and profile.kind == "chat"
        if through_openapi:
            return Model(name, "openapi", profile, entry)
        return Model(name.removeprefix("google/"), "gemini", profile, entry)

    def _full_name(self, typed: str) -> str:
        name = plain_name(typed)
        return self._by_bare_id.get(name, name)

    def _look_up(self, name: str) -> tuple[str | None, Profile | None]:
        """The entry of the model, or of the one that it is a release of. With neither, its profile is a guess."""
        release = _RELEASE.fullmatch(name)
        entry = next((key for key in _keys(name, release["name"] if release else name) if key in self._profiles), None)
        return entry, self._profiles[entry] if entry else self._guess(name)

    def _is_unsupported(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self._unsupported)

    def _guess(self, name: str) -> Profile | None:
        if self._is_unsupported(name):
            return None
        for pattern, entry in self._unlisted.items():
            if any(fnmatchcase(key, pattern) for key in _keys(name)):
                like = self._profiles[entry]
                # Where rankers are served depends on their API, not on the model.
                places = like.locations if like.kind == "rerank" else None
                return like.model_copy(update=_UNLISTED | {"locations": places})
        return None

    def _unknown(self, name: str) -> ApiError:
        if self._is_unsupported(name):
            message = f"Vertex AI serves {name} through an API that this gateway does not speak."
            return invalid(message, "model", "unsupported_model")
        return unknown_model(name)

    def _add(self, name: str, fields: Json) -> None:
        fields = dict(fields)
        if like := fields.pop("like", None):
            if (parent := self._profiles.get(self._full_name(str(like)))) is None:
                raise ValueError(f"{name} is like {like}, which is not in the catalogue")
            base = {key: value for key, value in parent if key not in _NOT_INHERITED}
        else:
            known = self._profiles.get(name) or (None if "family" in fields else self._look_up(name)[1])
            base = dict(known or {})
        self._profiles[name] = Profile.model_validate(base | fields)
        bare_id = name.partition("/")[2]
        if bare_id and not bare_id.startswith("gemini-"):  # Without `google/`, it means Gemini's own API.
            self._by_bare_id[bare_id] = name


def _in_anthropics_spelling(name: str) -> str:
    """OpenRouter and some editors write `claude-sonnet-4.5` or `claude-4.5-sonnet`."""
    if not name.startswith("claude-"):
        return name
    return _VERSION_FIRST.sub(r"claude-\2-\1", name.replace(".", "-"))


def _keys(*names: str) -> list[str]:
    """Gemini has the same profile behind `google/` as it has natively."""
    return [*names, *(name.removeprefix("google/") for name in names)]


@cache
def _data() -> Json:
    data: Json = yaml.load(files("adapters.catalog").joinpath("models.yaml").read_bytes(), yaml.CSafeLoader)
    return data
