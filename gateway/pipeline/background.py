"""How a batch's calls differ: they wait rather than cost more, and use the flex tier where there is one."""

from dataclasses import replace
from functools import lru_cache

from adapters.planning.recovery import FLEX, Recovery
from gateway.routing.retries import RetryBudget
from gateway.routing.router import Route
from gateway.settings.routing import Retries
from gateway.vertex import Target
from gateway.vertex.client import TIER_HEADER, TYPE_HEADER

WAIT_SECONDS = 3600


def has_flex(target: Target) -> bool:
    return target.model.profile.has_flex_in(target.location)


@lru_cache(maxsize=64)
def thrifty(route: Route) -> Route:
    """With no fallback, hedge or priority tier, and only the targets with flex if any has it.

    Its retries are its own, so that a batch cannot use up those of other requests.
    """
    own = route.without_fallbacks()
    tiers = own.only(has_flex).tiers or own.tiers
    unhurried = {"hedge": False, "first_output_seconds": None, "priority_after_seconds": None}
    return replace(route, tiers=tiers, alias=route.alias.model_copy(update=unhurried), budget=RetryBudget())


def patient(retries: Retries) -> Retries:
    return retries.model_copy(update={"deadline_seconds": WAIT_SECONDS, "max_wait_seconds": WAIT_SECONDS})


def cheapest_tier(headers: dict[str, str], target: Target, recovery: Recovery) -> dict[str, str]:
    """`shared` leaves Provisioned Throughput to the callers who are waiting."""
    others = {name: value for name, value in headers.items() if name != TIER_HEADER} | {TYPE_HEADER: "shared"}
    return others | {TIER_HEADER: FLEX} if has_flex(target) and FLEX not in recovery.refused else others
