"""What was adjusted, in words that cannot come from a request.

A reason may quote a tool or a URL, and an unknown field's name is the client's own text. So only these are recorded.
"""

from itertools import islice

from adapters.core import Adjustments

OTHER = "other"
MAX_READ = 100
NAMES = frozenset({
    "access_programs", "advisor_tool_result", "anthropic-beta", "api_base", "api_key", "arguments", "audio",
    "background_options", "base_url", "best_of", "budget", "cache_control", "citations", "client_metadata", "container",
    "contents", "context_management", "detail", "encrypted_content", "extra_headers", "frequency_penalty",
    "function_call", "functions", "generationConfig", "google", "google.thinking_config",
    "google.thinking_config.thinking_budget", "google.thinking_config.thinking_level", "image", "include", "input",
    "input_tokens", "labels", "logit_bias", "logprobs", "max_completion_tokens", "max_output_tokens", "max_tokens",
    "max_tool_calls", "mcp_servers", "media", "messages", "messages.name", "metadata", "modalities", "n",
    "output_config", "output_config.effort", "output_config.format", "prediction", "presence_penalty", "prompt",
    "prompt_cache_options", "prompt_cache_retention", "reasoning.effort", "reasoning.exclude", "reasoning.mode",
    "reasoning_effort", "response_format", "safetySettings", "safety_identifier", "seed", "server_tool_use",
    "service_tier", "storage_routing", "store", "temperature", "text.format", "text.verbosity", "thinking",
    "thinking.display", "thinkingConfig", "toolConfig", "tool_choice", "tool_search_tool_result", "tools",
    "tools.advisor", "tools.format", "tools.image_generation", "tools.max_uses", "tools.user_location",
    "tools.web_search", "tools.web_search.search_context_size", "tools.web_search.user_location", "top_k",
    "top_logprobs", "top_p", "truncation", "user", "verbosity", "vertex_credentials", "vertex_project",
    "web_search_options", "web_search_options.search_context_size", "web_search_options.user_location",
    "web_search_tool_result",
    # Ranking
    "documents", "max_chunks_per_doc", "max_tokens_per_doc", "query", "rank_fields", "relevant_spans", "top_n",
    # Images
    "background", "google.image_config", "images", "input_fidelity", "mask", "moderation", "output_compression",
    "partial_images", "quality", "size", "style",
    # Audio
    "chunking_strategy", "file", "input_audio", "language", "languages", "speaker", "timestamp_granularities", "voice",
    # Files
    "expires_after", "expires_in_seconds",
})  # fmt: skip
PARAMETERS = NAMES | {
    "agent", "conversation", "dimensions", "encoding_format", "generation_config", "instructions",
    "model", "parallel_tool_calls", "previous_interaction_id", "previous_response_id", "reasoning", "stop",
    "stop_sequences", "stream", "stream_options", "system", "text",
    "completion_window", "complexity", "endpoint", "input_file_id", "keywords", "output_expires_after",
    "output_format", "purpose", "requests", "return_documents", "speed", "stream_format",
}  # fmt: skip


def adjusted_names(adjustments: Adjustments) -> list[str]:
    return list(dict.fromkeys([_known_part(name, NAMES) for name in islice(adjustments, MAX_READ)]))


def known_parameter(name: str) -> str | None:
    """The parameter that an error names, or the field of the body that it is in."""
    return None if (known := _known_part(name, PARAMETERS)) == OTHER else known


def _known_part(name: str, names: frozenset[str]) -> str:
    """`input` of `input[3]`, and `google` of `google.anything`."""
    if name in names:
        return name
    start = name[:64].partition("[")[0].partition(".")[0]
    return start if start in names else OTHER
