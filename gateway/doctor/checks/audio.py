"""What Google's pages leave open about speech and transcription."""

from gateway.doctor.checks.check import Check

CHECKS: list[Check] = []
