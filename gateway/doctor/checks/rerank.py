"""What Google's pages leave open about the ranking API."""

from gateway.doctor.checks.check import Check

CHECKS: list[Check] = []
