"""What a path that no route has was meant to be, when a base URL was written for another server."""

import re
from dataclasses import dataclass

VERSION = re.compile(r"v1(alpha|beta)?1?|v2")  # Cohere's SDK adds `v2` to its base URL.
PROVIDERS = frozenset({"openai", "openai_passthrough", "anthropic", "gemini", "vertex_ai", "vertex-ai", "cursor"})
"""LiteLLM's prefixes. Google's own base URL for OpenAI's clients ends in `/v1beta/openai`."""
_DEPLOYMENT = re.compile(
    r"(?:deployments|engines)/(.+?)/(chat/completions|completions|embeddings|images/\w+|audio/\w+)"
)


@dataclass(frozen=True)
class LoosePath:
    resource: str
    """What follows the prefixes and the version, with single slashes."""
    version: str = "v1"
    model: str | None = None
    """Azure's paths name it, in place of the body."""

    @classmethod
    def read(cls, path: str) -> "LoosePath":
        segments, version, start = [*filter(None, path.split("/"))], "v1", 0
        for segment in segments:
            if not (segment in PROVIDERS or VERSION.fullmatch(segment)):
                break
            # The last version is the client's own. Any before it are part of its base URL.
            version, start = "v1" if segment in PROVIDERS else segment, start + 1
        resource = "/".join(segments[start:])
        if deployment := _DEPLOYMENT.fullmatch(resource):
            return cls(deployment[2], model=deployment[1])
        return cls(resource, version)

    @property
    def spellings(self) -> list[str]:
        """The likeliest first. Each has a version, so none is a probe, the metrics or a page of the console."""
        return [f"/{version}/{self.resource}" for version in dict.fromkeys([self.version, "v1"])]
