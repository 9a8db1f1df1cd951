"""Usage and spend."""

import asyncio
from datetime import date

from adapters.core.errors import ApiError, invalid
from gateway.apis.usage import report
from gateway.billing.periods import DAY
from gateway.http.endpoint import Endpoint
from gateway.http.request import Request
from gateway.http.responses import Response, json_response
from gateway.store import StoreError

DEFAULT_DAYS = 31
PARAMETERS = ("from", "to", "caller", "format")
_CSV_HEADERS = {"content-disposition": 'attachment; filename="usage.csv"'}


async def get_usage(request: Request) -> Response:
    """Usage and cost in US dollars by UTC day, caller and model, and what remains of each budget.

    `from` and `to` are days such as 2030-01-31, both included; the default is the last 31. `format` is `json` or
    `csv`. Only an operator sees other callers. `cost` leaves out `unpriced_requests`, and is null if it has no others.
    """
    gateway, now = request.gateway, request.gateway.ledger.clock()
    query = {name: value.strip() for name, value in request.query.items() if value.strip()}
    if unknown := next((name[:64] for name in query if name not in PARAMETERS), None):
        raise invalid(f"There is no parameter {unknown!r}. You can give: {', '.join(PARAMETERS)}.", unknown)
    form = query.get("format", "json").lower()
    if form not in ("json", "csv"):
        raise invalid("format must be json or csv.", "format")
    last = _day(query, "to", int(now // DAY))
    first = _day(query, "from", last - DEFAULT_DAYS + 1)
    if first > last:
        raise invalid("from must not be after to, which is today unless you give it.", "from")
    name = query.get("caller")
    if not request.caller.settings.operator:
        if name not in (None, request.caller.name):
            raise ApiError(403, "Only an operator's key may see other callers' usage.", "operator_only", "caller")
        name = request.caller.name

    budgeted = [each for each in gateway.keyring.callers if each.settings.budgets and name in (None, each.name)]
    try:
        await gateway.ledger.flush()
        rows = await report.usage_rows(gateway.store, range(first, last + 1), name, now)
        if form == "csv":
            return Response(report.as_csv(rows), content_type="text/csv; charset=utf-8", headers=_CSV_HEADERS)
        budgets = await asyncio.gather(*(report.budget_rows(gateway.store, gateway.ledger, each) for each in budgeted))
    except StoreError:
        message = "Usage cannot be read while the gateway's store is down."
        raise ApiError(503, message, "store_unavailable", retry_after=1) from None
    return json_response({"object": "list", "data": rows, "budgets": [row for some in budgets for row in some]})


def _day(query: dict[str, str], name: str, default: int) -> int:
    try:
        return (date.fromisoformat(query[name]) - date(1970, 1, 1)).days if name in query else default
    except ValueError:
        raise invalid(f"{name} must be a day such as 2030-01-31.", name) from None


ENDPOINTS = [Endpoint("GET", "/v1/usage", get_usage, "usage", query=PARAMETERS)]
