"""Reads the settings, and says where each mistake is."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from gateway.settings.advice import advise, advise_on_yaml, steps_of
from gateway.settings.document import Document, Mistake, Steps
from gateway.settings.keys import digests_in
from gateway.settings.placeholders import expand
from gateway.settings.root import Settings

VARIABLES = {
    "project": "GOOGLE_CLOUD_PROJECT",
    "locations": "GOOGLE_CLOUD_LOCATION",
    "api_keys": "GATEWAY_API_KEYS",
    "vertex_base_url": "GATEWAY_VERTEX_BASE_URL",
    "access_token": "GATEWAY_ACCESS_TOKEN",
    "store": "GATEWAY_STORE",
    "files.url": "GATEWAY_FILES_URL",
    "ops_port": "GATEWAY_OPS_PORT",
}


class SetupError(Exception):
    """The gateway cannot start as it is set up. The message is all that the user needs."""


class Source:
    """A flag beats the environment, which beats the file. The file is read once, so every load gives the same."""

    def __init__(self, file: Path | None = None, flags: dict[str, Any] | None = None) -> None:
        self.file, self.flags = file, flags or {}

    @cached_property
    def content(self) -> bytes:
        try:
            return self.file.read_bytes() if self.file else b""
        except OSError as error:
            raise SetupError(f"Cannot read the settings file {self.file}: {error.strerror}.") from None

    def with_flags(self, flags: dict[str, Any]) -> "Source":
        other = Source(self.file, self.flags | flags)
        other.content = self.content
        return other

    def load(self) -> Settings:
        draft = Draft(self)
        if draft.settings is None:
            raise SetupError(draft.describe(draft.mistakes))
        return draft.settings


class Draft:
    """What a source says, with its mistakes. It has `settings` only if it has none."""

    def __init__(self, source: Source) -> None:
        """Raises SetupError if the file cannot be read at all."""
        self._file = source.file
        self.document = _parse(source)
        written = self.document.values or {}
        if not isinstance(written, dict):
            raise SetupError(f"{source.file}: expected settings of the form `name: value`.")
        self.has_keys = "keys" in written or "api_keys" in written
        """Whether the file has a place for keys, even an empty one."""

        overrides: dict[str, Any] = {}
        self._origins: dict[str, str] = {}
        for name, variable in VARIABLES.items():
            if value := os.environ.get(variable, "").strip():
                overrides[name], self._origins[name] = value, variable
        for name, flag in source.flags.items():
            if flag is not None:
                overrides[name], self._origins[name] = flag, f"--{name}"

        self.mistakes = list(self.document.mistakes)
        given = {name: value for name, value in written.items() if value is not None}
        in_force = _overridden(given, dict.fromkeys(overrides))  # A placeholder that is overridden need not be set.
        self.values: dict[str, Any] = _overridden(expand(in_force, (), self.mistakes), overrides)
        if self.has_keys or "issuers" in written:  # Or revoking the last key would let everyone in at the next start.
            self.values.setdefault("require_keys", True)
        keys = self.values.get("keys")
        self.entries = {str(name): entry for name, entry in keys.items()} if isinstance(keys, dict) else {}
        """What is written for each named key."""
        self.mistakes += _shared_digests(self.entries)
        self.mistakes += _shared_names(self.values)
        self.mistakes += unknown_teams(self.values, self.values.get("teams"))
        self.settings = self._validate()

    def describe(self, mistakes: list[Mistake]) -> str:
        return "\n".join(f"{self._place(mistake)}: {mistake.advice.rstrip('.')}." for mistake in mistakes)

    def _validate(self) -> Settings | None:
        try:
            settings = Settings.model_validate(self.values)
        except ValidationError as failure:
            found = [Mistake(steps_of(error), advise(error)) for error in failure.errors()]
            # A value that could not be read is not also told that it is invalid.
            self.mistakes += [new for new in found if not any(new.touches(old.steps) for old in self.mistakes)]
            return None
        return None if self.mistakes else settings

    def _place(self, mistake: Mistake) -> str:
        steps = mistake.steps
        origin = self._origins.get(".".join(steps[:1])) or self._origins.get(".".join(steps[:2]))
        if origin and mistake not in self.document.mistakes:
            return origin
        return f"{self._file}:{self.document.line(steps)}: {'.'.join(steps)}".removesuffix(": ")


def _overridden(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A name such as `files.url` leaves the rest of its section as it is."""
    values = dict(values)
    for name, value in overrides.items():
        section, _, field = name.partition(".")
        if not field:
            values[name] = value
        elif isinstance(rest := values.get(section, {}), dict):
            values[section] = rest | {field: value}
    return values


def _parse(source: Source) -> Document:
    try:
        return Document(source.content)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"{source.file}:{line}: this is not valid YAML: {advise_on_yaml(error)}") from None
    except yaml.reader.ReaderError as error:
        raise SetupError(f"{source.file}: {error.reason} at byte {error.position}. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{source.file}: this is not valid YAML: {error}.") from None


def _shared_digests(entries: dict[str, Any]) -> Iterator[Mistake]:
    owners: dict[str, str] = {}
    for name, entry in entries.items():
        for owner in {owners.setdefault(digest, name) for digest in digests_in(entry)} - {name}:
            for one, other in ((owner, name), (name, owner)):
                yield Mistake(("keys", one, "digests"), f"it shares a digest with {other}. Give each its own")


def unknown_teams(values: dict[str, Any], teams: Any) -> Iterator[Mistake]:
    known = {name for name, _ in _items(teams)}
    for steps, entry in _callers(values):
        if (team := dict(_items(entry)).get("team")) is not None and str(team).strip() not in known:
            yield Mistake(
                (*steps, "team"), "there is no such team under `teams`. One made by API is only for keys made by API"
            )


def _shared_names(values: dict[str, Any]) -> Iterator[Mistake]:
    places: dict[str, Steps] = {}
    for steps, _ in _callers(values):
        if (first := places.setdefault(steps[-1], steps)) != steps:
            for one, other in ((first, steps), (steps, first)):
                yield Mistake(one, f"{'.'.join(other)} has the same name. Give each caller its own")


def _callers(values: dict[str, Any]) -> Iterator[tuple[Steps, Any]]:
    """What is written for each, by key or by token."""
    for name, entry in _items(values.get("keys")):
        yield ("keys", name), entry
    for issuer, written in _items(values.get("issuers")):
        for name, entry in _items(dict(_items(written)).get("callers")):
            yield ("issuers", issuer, "callers", name), entry


def _items(value: Any) -> list[tuple[str, Any]]:
    return [(str(name), each) for name, each in value.items()] if isinstance(value, dict) else []
