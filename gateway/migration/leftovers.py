"""Why each setting that nothing carried over was left."""

import re

from gateway.migration.entry import Entry
from gateway.migration.notes import Level, Notes

# By the setting's name. The first that matches counts.
_REASONS: list[tuple[str, Level, str]] = [
    (r".*guardrail.*|policies|policy_attachments|banned_keywords_list|prompt_injection_params", "protection",
     "The gateway has no guardrails, so nothing is checked. Gemini takes `safety_settings` and `model_armor_config`."),
    (r"callbacks", "protection",
     "No callback runs here, including any that checks, masks or limits requests. See docs/observability.md for logs."),
    (r"database_url|DATABASE_URL|store_model_in_db", "protection",
     "The keys, teams, budgets and models in LiteLLM's database are not imported. See docs/litellm.md for the keys."),
    (r".*budget.*", "protection",
     "This budget is not enforced. Set `daily_budget_usd` or `monthly_budget_usd` on keys and teams."),
    (r"[io]?[rt]p[md]|.*_[rt]pm_limit|(default_)?max_parallel_requests", "protection",
     "This limit is not enforced. Set limits on keys and teams. The gateway learns Vertex's own from its 429s."),
    (r"custom_auth.*|custom_sso|.*jwt.*|.*oauth2.*", "protection",
     "This way of signing in is not carried over, so its callers are refused. See docs/tokens.md."),
    (r"allowed_ips|allowed_routes|admin_only_routes", "protection",
     "This is not enforced. Filter addresses and paths in a proxy in front of the gateway."),
    (r"access_groups|team_id", "protection",
     "Every key can call this model. Give each key its `models`."),
    (r"tags|tag_regex|enable_tag_filtering|region_name|allowed_model_region", "protection",
     "Requests are not routed by tag or by a user's region: any target of an alias may serve any request."),
    (r"api_base", "protection",
     "Calls go to Google's public address. For a private one, set `vertex_base_url`."),
    (r"user_header_name|user_header_mappings", "protection",
     "End users are not told apart until you set `user_header` on the key that sends this header."),
    (r"turn_off_message_logging|redact_.*|store_prompts_in_spend_logs", "unneeded",
     "The gateway logs no prompt, reply or key."),
    (r"drop_params|modify_params", "unneeded",
     "Tuning parameters that a model does not take are always dropped, and named in `x-gateway-adjusted`."),
    (r"cache_control_injection_points", "unneeded", "Prompt caching is automatic."),
    (r"telemetry|set_verbose|json_logs|debug|detailed_debug", "unneeded",
     "The gateway logs JSON, and sends nothing to its makers."),
    (r"database_.*|proxy_batch_write_at|disable_(spend|error)_logs|allow_requests_on_db_unavailable", "unneeded",
     "The gateway has no Postgres."),
    (r"ui_username|ui_password", "unneeded", "The console takes a gateway key."),
    (r"supports_.*|id|display_name|description|base_model|max_(input|output)_tokens", "unneeded",
     "The catalogue describes each model. Correct it under `profiles`."),
    (r"(success|failure|service)_callbacks?|alert.*|otel", "dropped",
     "The gateway has Prometheus metrics, a JSON log and OpenTelemetry instead. See docs/observability.md."),
    (r"cache|cache_params|cache_responses|ttl", "dropped", "The gateway does not cache replies."),
    (r"routing_strategy.*", "dropped",
     "Traffic is shared by weight, and a conversation stays on the target that holds its prompt cache."),
    (r"context_window_fallbacks", "dropped",
     "An input that is too long goes to any of an alias's `fallbacks` with a larger window. Add these there."),
    (r"content_policy_fallbacks", "dropped", "A request that a model blocks is not sent to another."),
    (r".*retry_policy|allowed_fails.*|(num|max)_retries|cooldown_time|disable_cooldowns", "dropped",
     "One set of `retries` serves every model and error. See docs/retries.md."),
    (r".*timeout", "dropped", "One `limits.upstream_idle_seconds` serves every model."),
    (r".*cost.*", "dropped", "Only prices per token, in figures, for one named model are carried over."),
    (r"mode", "dropped", "The gateway has no such endpoint."),
    (r"api_key|(extra_)?headers", "dropped", "The gateway signs calls with Google credentials, and adds no headers."),
    (r"host|port", "dropped", "Give the gateway's own address to `vertex-gateway serve`, and Redis's as `store`."),
]  # fmt: skip


def list_leftovers(config: Entry, notes: Notes) -> None:
    for entry in list(config.unsettled()):
        found = next((row for row in _REASONS if re.fullmatch(row[0], entry.name)), None)
        if found and found[1] != "unneeded" and (entry.value is False or entry.text == "simple-shuffle"):
            notes.settle("unneeded", entry, "The gateway already works this way.")
        elif found:
            notes.settle(found[1], entry, found[2])
        elif entry in config["environment_variables"].children:
            notes.drop(entry, "Settings cannot set a variable. If it is still needed, set it in the environment.")
        else:
            notes.drop(entry, "The gateway has no such setting, or does not take this value for it.")
