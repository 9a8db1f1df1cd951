"""A body that works, for each route that people try first. /docs shows them, and the tests send them."""

from adapters.core import Json

_GEMINI = "gemini-3.8-flash"
_HELLO = [{"role": "user", "content": "Hello"}]
_CLAUDE_HELLO = {"model": "claude-opus-5-5", "messages": _HELLO}
_VIDEO = {"model": "gemini-omni-1.2-flash", "input": "A dog dances", "background": True}

EXAMPLES: dict[str, Json] = {
    "/v1/chat/completions": {"model": _GEMINI, "messages": _HELLO},
    "/v1/responses": {"model": _GEMINI, "input": "Hello"},
    "/v1/messages": {**_CLAUDE_HELLO, "max_tokens": 1024},
    "/v1/messages/count_tokens": _CLAUDE_HELLO,
    "/v1/completions": {"model": _GEMINI, "prompt": "Once upon a time"},
    "/v1/embeddings": {"model": "gemini-embedding-2", "input": "Hello"},
    "/v1/images/generations": {"model": "gemini-3.1-flash-image", "prompt": "A lighthouse at dawn"},
    "/v1/audio/speech": {"model": "gemini-3.8-flash-tts", "input": "Hello", "voice": "alloy"},
    "/v1/rerank": {"query": "Why is the sky blue?", "documents": ["Bread needs flour.", "Air scatters light."]},
    "/v1/interactions": _VIDEO,
    "/v1beta/interactions": _VIDEO,
    "/v1/explain": {**_CLAUDE_HELLO, "temperature": 0.2},
    "/v1/teams": {"name": "search", "monthly_budget_usd": 2000},
    "/v1/keys": {"name": "checkout", "models": ["gemini-*"], "monthly_budget_usd": 200},
}
