"""The errors of Google's front end, and those that a rule can stage."""

from collections.abc import Iterable
from http import HTTPStatus

from gateway.emulator.wire import Exchange, FailedPrecondition, Json, Refusal

SERVICE = "aiplatform.googleapis.com"
RPC = "type.googleapis.com/google.rpc."
PER_MINUTE = "online_prediction_requests_per_base_model"
USUAL_MESSAGES = {
    429: "Resource exhausted. Please try again later.",
    500: "Internal error encountered.",
    503: "The service is currently unavailable.",
    529: "Overloaded",
}


def _info(reason: str, **metadata: str) -> list[Json]:
    metadata.setdefault("service", SERVICE)
    return [{"@type": RPC + "ErrorInfo", "reason": reason, "domain": "googleapis.com", "metadata": metadata}]


def unauthenticated(*, missing: bool) -> Refusal:
    problem = "is missing required authentication credential" if missing else "had invalid authentication credentials"
    message = (
        f"Request {problem}. Expected OAuth 2 access token, login cookie or other valid authentication "
        "credential. See https://developers.google.com/identity/sign-in/web/devconsole-project."
    )
    return Refusal(message, 401, _info("CREDENTIALS_MISSING" if missing else "ACCESS_TOKEN_EXPIRED"), native=False)


def not_found(exchange: Exchange) -> Refusal:
    return Refusal(f"Publisher Model `{exchange.resource}` not found.", 404, native=False)


def disallowed(exchange: Exchange, feature: str) -> Refusal:
    model = exchange.model.partition("@")[0]
    return FailedPrecondition(
        "Organization Policy constraint constraints/vertexai.allowedPartnerModelFeatures violated for "
        f"`projects/{exchange.project}` attempting to use a disallowed feature {feature} for Partner model {model}. "
        "Please contact your organization administrator to fix this violation by adding "
        f"`publishers/{exchange.publisher}/models/{model}:{feature}` to the allowed values."
    )


def no_capacity() -> Refusal:
    page = "https://cloud.google.com/vertex-ai/generative-ai/docs/error-code-429"
    return Refusal(f"{USUAL_MESSAGES[429]} Please refer to {page} for more details.", 429, native=False)


def overflow(exchange: Exchange, count: int, limit: int) -> Refusal:
    if exchange.dialect == "claude":
        return Refusal(f"prompt is too long: {count} tokens > {limit} maximum")
    if exchange.publisher != "google":
        return Refusal(f"The input ({count} tokens) is longer than the model's context length ({limit} tokens).")
    return Refusal(f"The input token count ({count}) exceeds the maximum number of tokens allowed ({limit}).")


def staged(exchange: Exchange) -> Refusal | None:
    """The error that the request's rule asks for, if any."""
    rule = exchange.rule
    if rule.failure and rule.failure != "malformed_call":
        return _named(exchange, rule.failure)
    if rule.status is None and rule.error_after is None:
        return None
    claude = exchange.dialect == "claude"
    status = rule.status or (529 if claude else 503)
    phrase = next((known.phrase for known in HTTPStatus if known == status), "Error")
    details = []
    if (delay := rule.retry_delay) is not None:
        details = [{"@type": RPC + "RetryInfo", "retryDelay": delay if isinstance(delay, str) else f"{delay:g}s"}]
    native = not details and (status == 400 or (claude and status in (413, 500, 529)))
    return Refusal(rule.message or USUAL_MESSAGES.get(status, phrase), status, details, native=native)


def _quota_exceeded(exchange: Exchange, metric: str, details: Iterable[Json] = ()) -> Refusal:
    base = "anthropic-" * (exchange.dialect == "claude") + exchange.model.rpartition("/")[2].partition("@")[0]
    message = (
        f"Quota exceeded for {SERVICE}/{metric} with base model: {base}. Please submit a quota increase request. "
        "https://cloud.google.com/vertex-ai/docs/generative-ai/quotas-genai."
    )
    return Refusal(message, 429, details, native=False)


def _named(exchange: Exchange, name: str) -> Refusal:
    project, consumer = exchange.project, f"projects/{exchange.project}"
    ranks = exchange.dialect == "rerank"
    service, title = ("discoveryengine.googleapis.com", "Discovery Engine") if ranks else (SERVICE, "Vertex AI")
    match name:
        case "bad_token":
            return unauthenticated(missing=False)
        case "model_not_found":
            return not_found(exchange)
        case "context_overflow":
            return overflow(exchange, 1_250_074, 200_000 if exchange.dialect == "claude" else 1_048_576)
        case "api_disabled":
            url = f"https://console.developers.google.com/apis/api/{service}/overview?project={project}"
            message = (
                f"{title} API has not been used in project {project} before or it is disabled. Enable it "
                f"by visiting {url} then retry. If you enabled this API recently, wait a few minutes for "
                "the action to propagate to our systems and retry."
            )
            status, details = 403, _info("SERVICE_DISABLED", service=service, consumer=consumer, activationUrl=url)
        case "billing_disabled":
            message = (
                "This API method requires billing to be enabled. Please enable billing on project "
                f"#{project} by visiting https://console.developers.google.com/billing/enable?project="
                f"{project} then retry."
            )
            status, details = 403, _info("BILLING_DISABLED", consumer=consumer)
        case "missing_role":
            permission, resource = "aiplatform.endpoints.predict", exchange.resource
            if ranks:
                permission = "discoveryengine.rankingConfigs.rank"
                resource = f"{consumer}/locations/{exchange.location}/rankingConfigs/default_ranking_config"
            message = f"Permission '{permission}' denied on resource '//{service}/{resource}' (or it may not exist)."
            status, details = (
                403,
                _info("IAM_PERMISSION_DENIED", service=service, permission=permission, resource=resource),
            )
        case "zero_quota" if exchange.dialect == "claude":
            # A quota that is only spent for the minute gets the same error.
            scopes = {"global": "global_", "us": "us_multi_region_", "eu": "eu_multi_region_"}
            return _quota_exceeded(exchange, scopes.get(exchange.location, "") + PER_MINUTE)
        case "zero_quota":
            details = _info("RATE_LIMIT_EXCEEDED", consumer=consumer, quota_limit_value="0")
            return _quota_exceeded(exchange, PER_MINUTE, details)
        case "daily_quota":
            # Vertex's quota errors, as users quote them, have no details: only the metric's name says "per day".
            return _quota_exceeded(exchange, "generate_content_requests_per_day_per_project_per_base_model")
        case "data_sharing":
            message = (
                "Access to this model requires data sharing to be enabled for publisher "
                f"'{exchange.publisher}'. Please set `PublisherModelConfig.data_sharing_enabled_provider` to "
                f"'{exchange.publisher}' via the setPublisherModelConfig API to use this model."
            )
            status, details = 403, []
        case _:
            return disallowed(exchange, "structured_outputs")
    return Refusal(message, status, details, native=False)
