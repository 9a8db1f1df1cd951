"""Usage and spend."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, BeforeValidator, Field, model_validator

from adapters.core import ApiError, invalid
from gateway.apis.usage import report
from gateway.auth.keys import Keyring
from gateway.billing.ledger import Ledger
from gateway.billing.periods import DAY
from gateway.http import Current, Endpoint, Response, json_response
from gateway.store import Store, StoreError

DEFAULT_DAYS = 31
_CSV_HEADERS = {"content-disposition": 'attachment; filename="usage.csv"'}
Day = Annotated[date, BeforeValidator(date.fromisoformat)]


class UsageQuery(BaseModel, extra="forbid"):
    first: Day | None = Field(None, alias="from")
    last: Day | None = Field(None, alias="to")
    caller: str | None = None
    format: Annotated[Literal["json", "csv"], BeforeValidator(str.lower)] = "json"

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: dict[str, str]) -> dict[str, str]:
        """A form sends its empty fields too."""
        return {name: value.strip() for name, value in given.items() if value.strip()}


@dataclass
class UsageApi:
    store: Store
    ledger: Ledger
    keyring: Keyring

    def endpoints(self) -> list[Endpoint]:
        return [Endpoint("GET", "/v1/usage", self.get_usage, "usage", report.Report, also_sends=("text/csv",))]

    async def get_usage(self, request: Current, query: Annotated[UsageQuery, Query()]) -> Response:
        """Usage and cost in US dollars by UTC day, caller and model, and what remains of each budget.

        `from` and `to` are days such as 2030-01-31, both included; the default is the last 31. Only an operator sees
        other callers. `cost` leaves out `unpriced_requests`, and is null if it has no others.
        """
        now, name = self.ledger.clock(), query.caller
        last = _number(query.last) if query.last else int(now // DAY)
        first = _number(query.first) if query.first else last - DEFAULT_DAYS + 1
        if first > last:
            raise invalid("from must not be after to, which is today unless you give it.", "from")
        if not request.caller.settings.operator:
            if name not in (None, request.caller.name):
                raise ApiError(403, "Only an operator's key may see other callers' usage.", "operator_only", "caller")
            name = request.caller.name

        callers = [each for each in self.keyring.callers if name in (None, each.name)]
        try:
            await self.ledger.flush()
            rows = await report.usage_rows(self.store, range(first, last + 1), name, now)
            if query.format == "csv":
                return Response(report.as_csv(rows), headers=_CSV_HEADERS, media_type="text/csv")
            budgets = await report.budget_rows(self.ledger, callers)
        except StoreError:
            message = "Usage cannot be read while the gateway's store is down."
            raise ApiError(503, message, "store_unavailable", retry_after=1) from None
        return json_response({"object": "list", "data": rows, "budgets": budgets})


def _number(day: date) -> int:
    return (day - date(1970, 1, 1)).days
