"""What only Vertex can confirm. The live suite runs all of these, and `doctor --live` the quick ones."""

from gateway.doctor.checks import audio, embeddings, images, media, replies, rerank, rules, signatures, video
from gateway.doctor.checks.check import Check

QUICK = [replies.TEXT, replies.STREAM, signatures.TOOL_LOOP, replies.STRUCTURED_OUTPUT]
CHECKS = [
    *QUICK,
    replies.FINISH_REASONS,
    replies.USAGE,
    signatures.BAD_SIGNATURES,
    *embeddings.CHECKS,
    *media.CHECKS,
    *images.CHECKS,
    *audio.CHECKS,
    *rerank.CHECKS,
    *rules.CHECKS,
    *video.CHECKS,
]

__all__ = ["CHECKS", "QUICK", "Check"]
