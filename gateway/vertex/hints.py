"""The fix for each common failure of set-up, by the error's code."""

from adapters.providers.upstream_errors import DAILY_QUOTA, FEATURE_NOT_ALLOWED, QUOTA_EXCEEDED, ZERO_QUOTA
from gateway.vertex.targets import Target

RENEW_CREDENTIALS = (
    "Renew the gateway's credentials: `gcloud auth application-default login`, or a new file in "
    "GOOGLE_APPLICATION_CREDENTIALS."
)
_GARDEN = "https://console.cloud.google.com/vertex-ai/model-garden?project={project}"
_QUOTAS = "https://console.cloud.google.com/iam-admin/quotas?project={project}"
_HINTS = {
    "api_not_enabled": "Run `gcloud services enable {service}.googleapis.com --project {project}`.",
    "billing_disabled": "Run `gcloud billing projects link {project} --billing-account ACCOUNT`.",
    "missing_role": (
        "Grant the gateway's Google identity the {role_title} role: `gcloud projects add-iam-policy-binding "
        "{project} --member MEMBER --role {role}`."
    ),
    "quota_project_denied": (
        "Grant the gateway's Google identity roles/serviceusage.serviceUsageConsumer on its quota project."
    ),
    "data_sharing_required": "Enable data sharing for {model} on its page in Model Garden: " + _GARDEN,
    "model_not_found": (
        "{model} is not served in {location}, or is retired, or is not enabled for {project}. "
        "Check GOOGLE_CLOUD_LOCATION, and the model's page in Model Garden: " + _GARDEN
    ),
    ZERO_QUOTA: (
        "{project} has no quota for {model} in {location}, so waiting will not help. Ask for some at " + _QUOTAS
    ),
    DAILY_QUOTA: "{project} has used today's quota for {model} in {location}. Ask for more at " + _QUOTAS,
    QUOTA_EXCEEDED: (
        "Either {project} has no quota for {model} in {location}, as is common in a new project, or it has used this "
        "minute's. If no call ever succeeds, it has none. See the limit, and ask for more, at " + _QUOTAS
    ),
    FEATURE_NOT_ALLOWED: (
        "Google denies this feature by default. In the organization policy vertexai.allowedPartnerModelFeatures of "
        "{project}, have an administrator allow `{resource}:structured_outputs` for schemas and strict tools, or "
        "`{resource}:web_search` for search."
    ),
    "upstream_authentication_failed": f"Your API key is not the cause. {RENEW_CREDENTIALS}",
}
_ROLES = {
    "aiplatform": ("Vertex AI User", "roles/aiplatform.user"),
    "discoveryengine": ("Discovery Engine Viewer", "roles/discoveryengine.viewer"),
}
_RANKING_HINTS = _HINTS | {
    "quota_project_denied": (
        "The ranking API counts its quota against {project}. Let the gateway's Google identity use that: `gcloud "
        "projects add-iam-policy-binding {project} --member MEMBER --role roles/serviceusage.serviceUsageConsumer`."
    ),
}


def hint_for(code: str | None, target: Target) -> str | None:
    model = target.model
    if not (hint := (_RANKING_HINTS if model.upstream == "ranking" else _HINTS).get(code or "")):
        return None
    role_title, role = _ROLES[model.service]
    return hint.format(
        project=target.project,
        location=target.location,
        model=model.id,
        resource=model.path.partition("@")[0],  # A policy names no version.
        service=model.service,
        role_title=role_title,
        role=role,
    )
