"""What the store may hold of how a task ended. Vertex's own words can quote the prompt, so it holds none of them."""

import re

from adapters.core import Json
from gateway.vertex.client import UNREACHABLE

OUTCOME_UNKNOWN = "outcome_unknown"
UNKNOWN = "It is not known whether Vertex AI accepted this request, so it was not sent again."
BILLED_TWICE = "Sending it anew may be billed a second time."
SOME_BUCKET = "Cloud Storage"

_CODE = re.compile(r"[A-Za-z0-9_./:#-]{1,100}")
_WITHHELD = "Vertex AI refused or failed this task. The gateway does not store its message, which can quote the prompt."
_OWN_MESSAGES = {
    OUTCOME_UNKNOWN: f"{UNKNOWN} {BILLED_TWICE}",
    "task_expired": "This task has expired: Vertex AI no longer keeps it.",
    "insufficient_quota": "This key had no budget left beside what was reserved for its running tasks.",
    UNREACHABLE: "The gateway could not reach Vertex AI, so this task was not started.",
    "upstream_authentication_failed": "The gateway's own Google credentials failed, so this task was not started.",
}


def redact_error(error: Json) -> Json:
    code = error["code"] if _CODE.fullmatch(error["code"]) else "generation_failed"
    if code in _OWN_MESSAGES:
        return error | {"message": _OWN_MESSAGES[code]}
    return error | {"code": code, "message": _WITHHELD, "withheld": True}


def redact_video(video: Json) -> Json:
    """The client chose the address."""
    return video | {"uri": SOME_BUCKET} if "uri" in video else video
