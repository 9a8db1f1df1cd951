"""What Google's pages leave open about images."""

from gateway.doctor.checks.check import Check

CHECKS: list[Check] = []
