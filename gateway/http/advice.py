"""What to tell a client that asks for a route that is not served."""

import difflib
from collections.abc import Sequence

from gateway.http.endpoint import Endpoint
from gateway.http.paths import LoosePath

_CHAT = "/v1/chat/completions"
# For each resource that is not served, the route that does its job, and how.
_INSTEAD = {
    "images/variations": ("/v1/images/edits", "To vary an image, call POST {} with a prompt that says how."),
    "audio/translations": (_CHAT, "To translate speech, ask Gemini to, with an `input_audio` part, at POST {}."),
    "uploads": ("/v1/files", "To upload a file, send it whole to POST {}."),
    "moderations": (
        _CHAT,
        "Google has no classifier with OpenAI's categories. To filter Gemini, set `safety_settings` at POST {}.",
    ),
    "videos": ("/v1beta/interactions", "To make a video, call POST {} with a video model."),
}
LIKENESS = 0.9
"""Only a slip of the keyboard is this close. Routes that merely look alike do other jobs."""


def advise(path: str, endpoints: Sequence[Endpoint]) -> str:
    served, loose = {each.path: each for each in endpoints if "{" not in each.path}, LoosePath.read(path)
    for resource, (route, advice) in _INSTEAD.items():
        if f"{loose.resource}/".startswith(f"{resource}/") and route in served:
            return advice.format(route)
    for spelling in (path, *loose.spellings):
        for close in difflib.get_close_matches(spelling, served, 1, LIKENESS):
            return f"Did you mean {served[close].method} {close}?"
    return "Its routes are listed at /docs." if "/docs" in served else ""
