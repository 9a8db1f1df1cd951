"""One entry of `model_list`: which model it calls, and where."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import TypeAdapter

from adapters.catalog import Catalog, Model, plain_name
from adapters.catalog.lookup import EXAMPLES
from adapters.catalog.profile import Purpose
from adapters.core import ApiError
from gateway.migration.entry import Entry
from gateway.migration.notes import Level, Notes
from gateway.migration.variables import checked, mentions_variable, reference, resolved, variable_in
from gateway.routing.router import MAX_NAME_LENGTH
from gateway.settings.routing import Location, Project

_VERTEX = ("vertex_ai", "vertex_ai_beta")
# LiteLLM's table of models gives these to Vertex AI when they have no prefix.
_BARE = ("gemini-*", "text-embedding-00?", "text-multilingual-embedding-00?")
_OWN_PROTOCOL = re.compile(r"(gemma|bge|agent_engine)/|([\w-]+/)?\d+$")
_CREDENTIALS_FILE = re.compile(r"[^{}$\n]{1,250}\.json|[/.][\w./@ -]{1,250}")
_INSTEAD = {
    "image": "Google has ended Imagen. Use a Gemini image model, such as gemini-3.1-flash-image.",
    "chirp": "Use gemini-3.8-flash-tts for speech, or gemini-3.5-transcribe for transcription.",
}
_MEDIA_MODES: dict[str, Purpose] = {
    "image_generation": "image",
    "image_edit": "image",
    "audio_speech": "speech",
    "audio_transcription": "transcription",
}
_MODES = ("chat", "completion", "responses", "embedding", "rerank", *_MEDIA_MODES)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_LOCATION, _PROJECT = TypeAdapter[str](Location), TypeAdapter[str](Project)


class NotCarried(Exception):
    def __init__(self, reason: str, level: Level = "dropped") -> None:
        self.reason, self.level = reason, level


@dataclass
class Deployment:
    entry: Entry
    name: str
    model_name: str
    """As the gateway spells it. It may be a pattern."""
    model: Model | None
    """None for a pattern."""
    params: dict[str, Entry]
    """Its `litellm_params`, with those that it gets from elsewhere."""
    target: dict[str, str]

    @property
    def is_chat(self) -> bool:
        return self.model is None or self.model.profile.kind == "chat"

    @property
    def purpose(self) -> Purpose:
        return self.model.profile.purpose if self.model else "chat"

    def setting(self, name: str) -> Entry:
        """Some may stand in either place."""
        return self.params.get(name) or self.entry["model_info"][name]


def is_usable_name(name: str) -> bool:
    """A name is also written as a value, in `fallbacks`, where the gateway would fill in a variable."""
    plain = plain_name(name)
    is_stable = bool(plain) and plain == plain_name(plain)
    return is_stable and len(name) <= MAX_NAME_LENGTH and not (_CONTROL.search(name) or mentions_variable(name))


class DeploymentReader:
    def __init__(self, config: Entry, catalog: Catalog, notes: Notes, today: str) -> None:
        self._config, self._catalog, self._notes, self._today = config, catalog, notes, today

    def read_all(self) -> list[Deployment]:
        deployments = []
        for entry in self._config["model_list"].items:
            try:
                deployments.append(self._read(entry))
            except NotCarried as refusal:
                self._notes.settle(refusal.level, entry, f"Left out: {refusal.reason}")
        return deployments

    def _read(self, entry: Entry) -> Deployment:
        name = entry["model_name"].settle().text
        self._notes.name(entry, name[:MAX_NAME_LENGTH])
        if not is_usable_name(name):
            raise NotCarried("its model_name is missing, is a variable, or cannot name an alias.")
        params = self._params(entry)
        model_name = self._model_name(entry["litellm_params"])
        model = None if "*" in model_name else self._find(model_name)
        if entry["model_info"]["blocked"].settle().value:
            raise NotCarried("it is blocked. That does not stop a call by the model's own name.", "protection")
        if params.get("mock_response"):
            raise NotCarried("it gives a mock response, and here it would call the model.")
        deployment = Deployment(entry, name, model_name, model, params, self._target(entry, params, model))
        if model:
            self._check(deployment, model)
        return deployment

    def _params(self, entry: Entry) -> dict[str, Entry]:
        own = entry["litellm_params"]
        params = {name: each for name, each in (own["extra_body"].fields | own.fields).items() if each}
        if wanted := own["litellm_credential_name"].settle().text:
            lists = self._config["credential_list"].items
            found = next((each for each in lists if each["credential_name"].text == wanted), None)
            if found is None:
                raise NotCarried("credential_list lacks its credential, which may name its location.", "protection")
            found["credential_name"].settle()
            params = found["credential_values"].fields | params
        # LiteLLM treats these as if the client had sent them, so they beat the deployment's.
        for name, forced in self._config["router_settings"]["default_litellm_params"].fields.items():
            if forced and (beaten := params.get(name)):
                self._notes.drop(beaten, "LiteLLM ignores this too, as default_litellm_params sets it.")
            if forced:
                params[name] = forced
        return params

    def _model_name(self, params: Entry) -> str:
        typed = resolved(params["model"], self._config).settle().text
        if not typed or mentions_variable(typed):
            raise NotCarried("its model is missing or is a variable, so its provider is unknown.")
        prefix, slash, rest = typed.partition("/")
        provider = params["custom_llm_provider"].settle().text or (prefix if slash else "")
        if not provider and not any(fnmatchcase(typed, pattern) for pattern in _BARE):
            raise NotCarried("its model does not start with vertex_ai/.")
        if provider and provider not in _VERTEX:
            named = "Google AI Studio (gemini/)" if provider == "gemini" else provider[:30]
            raise NotCarried(f"its provider is {named}, and the gateway serves only Vertex AI.")
        name = plain_name(rest if prefix in _VERTEX else typed)
        if tuned := re.fullmatch(r"gemini/(\d+)", name):
            return f"endpoints/{tuned[1]}"
        if _OWN_PROTOCOL.match(name) and not name.startswith("endpoints/"):
            raise NotCarried("it is a self-deployed endpoint. If that speaks Gemini's API, call it as endpoints/ID.")
        if not re.fullmatch(r"[\w./@*-]+", name) or not is_usable_name(name):
            raise NotCarried("its model is not a valid name.")
        return name

    def _find(self, name: str) -> Model:
        try:
            return self._catalog.find(name)
        except ApiError as error:
            if error.code == "unsupported_model":
                raise NotCarried(str(error)) from None
            advice = next((f" {text}" for start, text in _INSTEAD.items() if name.startswith(start)), "")
            raise NotCarried(f"the gateway does not serve {name[:80]}.{advice}") from None

    def _vertex_setting(self, params: dict[str, Entry], word: str) -> Entry | None:
        """From the first of the places in which LiteLLM looks."""
        places = [params.get(f"vertex_{word}"), params.get(f"vertex_ai_{word}")]
        if word != "credentials":
            places.append(self._config["litellm_settings"][f"vertex_{word}"])
        variables = self._config["environment_variables"]
        places += [variables[f"VERTEXAI_{word.upper()}"], variables[f"VERTEX_{word.upper()}"]]
        return next((resolved(place, self._config).settle() for place in places if place), None)

    def _target(self, entry: Entry, params: dict[str, Entry], model: Model | None) -> dict[str, str]:
        location, project = self._vertex_setting(params, "location"), self._vertex_setting(params, "project")
        target = {"location": checked(location, _LOCATION) if location else reference("VERTEXAI_LOCATION")}
        if model and model.upstream == "ranking":
            if target["location"] != "global":
                reason = (
                    "LiteLLM sends documents to be ranked to global, whatever location is named. So does this alias, "
                    "which puts global among the locations for every model. Remove both to keep data out of global."
                )
                self._notes.add("protection", location or entry, reason)
            target["location"] = "global"
        elif not target["location"]:
            raise NotCarried("its vertex_location is not a location's id, and no other is guessed.", "protection")
        elif not location:
            reason = (
                "No location is named. LiteLLM then reads VERTEXAI_LOCATION, and without it mostly uses us-central1. "
                "The gateway reads that variable too, and does not start without it."
            )
            self._notes.add("protection", entry, reason)
        target["project"] = checked(project, _PROJECT) if project else None
        if not target["project"]:
            reason = (
                "No valid project id is named. The gateway uses GOOGLE_CLOUD_PROJECT, or else its credentials' "
                "project. It does not read VERTEXAI_PROJECT."
            )
            self._notes.add("changed", project or entry, reason)
        if credentials := self._vertex_setting(params, "credentials"):
            target["credentials"] = self._credentials(credentials)
        return {name: value for name, value in target.items() if value}

    def _credentials(self, entry: Entry) -> str | None:
        variable = variable_in(entry.text)
        if variable == "GOOGLE_APPLICATION_CREDENTIALS":  # The gateway's own.
            return None
        if variable:
            self._notes.add("changed", entry, f"{variable} must hold a file's path here, not the JSON itself.")
            return reference(variable)
        if _CREDENTIALS_FILE.fullmatch(entry.text) and entry.text.isprintable() and not mentions_variable(entry.text):
            return entry.text
        reason = (
            "This is not a file's path, and may be a secret, so it was not copied. The gateway calls with its own "
            "Google identity until you save this in a file and name that as the target's `credentials`."
        )
        self._notes.add("protection", entry, reason)
        return None

    def _check(self, deployment: Deployment, model: Model) -> None:
        profile, location, entry = model.profile, deployment.target["location"], deployment.entry
        if profile.retires:
            tense = "retired" if profile.retires <= self._today else "retires"
            self._notes.add("changed", entry, f"Google {tense} {model.id} on {profile.retires}. Choose a newer model.")
        elif model.entry is None and not model.id.startswith("endpoints/"):
            reason = f"{model.id} is not in the catalogue, and may be retired. Check it with `vertex-gateway doctor`."
            self._notes.add("changed", entry, reason)
        if profile.locations and location not in profile.locations and not variable_in(location):
            reason = (
                f"Google lists {model.id} only in {', '.join(profile.locations)}. LiteLLM may have moved these calls "
                f"there. The gateway keeps them in {location}, where they may fail."
            )
            self._notes.add("changed", entry, reason)
        if (mode := entry["model_info"]["mode"]).text in _MODES:
            mode.settle()
        if (wanted := _MEDIA_MODES.get(mode.text, profile.purpose)) != profile.purpose:
            reason = f"Here that route refuses {model.id}. Give this alias a model such as {EXAMPLES[wanted]}."
            self._notes.add("changed", mode, reason)
