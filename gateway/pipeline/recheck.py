"""A call that has waited is checked again, as its caller may have been revoked or limited meanwhile."""

import time

from adapters.core import ApiError
from gateway.auth.callers import Caller
from gateway.auth.keys import Keyring
from gateway.context import RequestContext
from gateway.routing.router import Route

FRESH_SECONDS = 0.02
"""Going by a request's age covers every kind of wait, and spares a first attempt that had none."""


def has_waited(context: RequestContext) -> bool:
    return bool(context.failures) or time.monotonic() - context.started > FRESH_SECONDS


def recheck(keyring: Keyring, context: RequestContext) -> None:
    """Raises if the call may no longer be sent. A task that has been accepted has no client, and goes on."""
    if not (context.has_client and keyring):
        return
    if context.is_background:
        caller = keyring.for_batch(context.caller.name, context.principal)
    else:
        caller = keyring.renew(context.caller, context.headers)
    if context.route and not context.charged_elsewhere and caller.settings.models != context.caller.settings.models:
        require_model(caller, context.route)
    context.caller = caller


def require_model(caller: Caller, route: Route) -> None:
    if not caller.may_use(*route.names):
        raise ApiError(403, f"This key may not use the model {route.name}.", "model_not_allowed", "model")
