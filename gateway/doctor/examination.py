"""Which checks are run, and in what order."""

import asyncio
from collections.abc import Callable

from adapters.core import ApiError
from gateway.doctor import live, local
from gateway.doctor.checks import QUICK, Check
from gateway.doctor.findings import Finding, failed
from gateway.doctor.probes import PROBES
from gateway.doctor.trial import trial_services
from gateway.routing.router import Route
from gateway.services import Services
from gateway.settings import Source
from gateway.vertex import Target


async def examine(source: Source, names: list[str], consent: Callable[[str], bool] | None) -> list[Finding]:
    """Checks the named models, else the configured ones. `consent` is told what the live test would cost."""
    finding, settings = local.check_settings(source)
    if settings is None:
        return [finding, Finding("the rest", "skip", "It needs valid settings.")]
    own, credentials = await local.check_credentials(settings)
    files = {each.credentials for alias in settings.models.values() for each in alias.targets if each.credentials}
    others = [] if settings.access_token else [await local.check_credentials(settings, file) for file in sorted(files)]
    needed = [own, *(other for other, _ in others), local.check_project(settings, credentials)]
    findings = [finding, *needed, await local.check_store(settings)]
    if any(each.status == "fail" for each in needed):
        return [*findings, Finding("models", "skip", "They need credentials and a project.")]

    async with trial_services(source) as gateway:
        routes: dict[Target, Route] = {}
        for name in names or _configured(gateway):
            try:
                route = gateway.router.route(name)
            except ApiError as error:
                findings.append(failed(name, error))
            else:
                routes |= {target: route for target in route.targets if target not in routes}
        probed = await asyncio.gather(*(_probe(gateway, route, target) for target, route in routes.items()))
        findings += probed
        if consent:
            usable = {each: routes[each] for each, found in zip(routes, probed, strict=True) if found.status != "fail"}
            findings += await _test_live(gateway, usable, consent)
    return findings


def _configured(gateway: Services) -> list[str]:
    """With none configured, the cheapest Gemini model that every location serves. If none is, its check says why."""
    if names := [name for name, alias in gateway.router.aliases.items() if alias.model or "*" not in name]:
        return names
    locations = set(gateway.settings.locations)
    rates = {
        model.id: (
            not locations <= set(model.profile.locations or locations),
            (gateway.prices.rates(model.id) or {}).get("input", float("inf")),
        )
        for model in gateway.router.live_models()
        if model.upstream == "gemini" and model.profile.is_text_chat
    }
    return [min(rates, key=rates.__getitem__)]


async def _probe(gateway: Services, route: Route, target: Target) -> Finding:
    profile = target.model.profile
    name = f"{target.model.id} in {target.location}"
    if target.project != gateway.router.project:
        name += f" of {target.project}"
    if not (probe := next((each for each in PROBES if each.applies(target.model)), None)):
        return Finding(name, "skip", "No cheap call proves access to it.")
    finding = await _run(name, probe, gateway, route, target)
    if finding.status == "ok" and (profile.deprecated or profile.retires):
        finding.status, finding.cause = "warn", "model_retiring"
        finding.detail += f"; it is served only until {profile.retires}" if profile.retires else "; it is deprecated"
        finding.fix = f"Move to {profile.successor or 'a newer model'}."
    return finding


async def _test_live(gateway: Services, routes: dict[Target, Route], consent: Callable[[str], bool]) -> list[Finding]:
    """Each model is tested once, in the first location that answered."""
    first: dict[str, Target] = {}
    for target in routes:
        if target.model.profile.is_text_chat:
            first.setdefault(target.model.id, target)
    if not first:
        return [Finding("live test", "skip", "No text model answered.")]
    if not consent(live.estimate(gateway.prices, QUICK, list(first.values()))):
        return [Finding("live test", "skip", "You declined it.")]
    return await asyncio.gather(
        *(
            _run(f"{model}: {check.name}", check, gateway, routes[target], target)
            for model, target in first.items()
            for check in QUICK
        )
    )


async def _run(name: str, check: Check, gateway: Services, route: Route, target: Target) -> Finding:
    return (await live.Observation.of(check, gateway, route, target).run()).finding(name)
