"""Usage and spend."""

import asyncio
import re
from calendar import monthrange
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, Literal

from fastapi import Query
from pydantic import BeforeValidator, Field, ValidationInfo

from adapters.core import Json, invalid
from gateway.apis.usage import report
from gateway.apis.usage.retirements import Retirements, retirements
from gateway.apis.usage.totals import GROUPS, Group, Selection, totals
from gateway.auth.callers import Caller
from gateway.auth.keys import Keyring
from gateway.billing.ledger import Ledger
from gateway.billing.periods import DAY
from gateway.billing.standings import caller_subjects, team_subjects
from gateway.concurrency.queues import CallerQueues
from gateway.http import Current, Endpoint, JsonBytes, Request, Response, json_response
from gateway.http.query import TypedQuery
from gateway.http.refusals import require_operator, store_needed
from gateway.routing.router import Router
from gateway.store import Store

DEFAULT_DAYS = 31
DEFAULT_GROUPS: list[Group] = ["day", "caller", "model"]
_CSV_HEADERS = {"content-disposition": 'attachment; filename="usage.csv"'}
REPORTS_AT_ONCE = 2


def _read_day(given: str, info: ValidationInfo) -> date:
    try:
        return date.fromisoformat(given)
    except ValueError:
        name = "from" if info.field_name == "first" else "to"
        raise invalid(f"{name} must be a day such as 2030-01-31.", name) from None


def _read_format(given: str) -> str:
    if given.lower() not in ("json", "csv"):
        raise invalid("format must be json or csv.", "format")
    return given.lower()


Day = Annotated[date, BeforeValidator(_read_day)]


class SelectionQuery(TypedQuery):
    first: Day | None = Field(None, alias="from")
    last: Day | None = Field(None, alias="to")
    month: str | None = None
    caller: str | None = None
    team: str | None = None

    def days(self, now: float) -> range:
        if self.month:
            if self.first or self.last:
                raise invalid("Give either month, or from and to.", "month")
            if not re.fullmatch("[1-9][0-9]{3}-(0[1-9]|1[0-2])", self.month):
                raise invalid("month must be a year and a month, such as 2030-01.", "month")
            start = date.fromisoformat(f"{self.month}-01")
            return range(_number(start), _number(start) + monthrange(start.year, start.month)[1])
        last = _number(self.last) if self.last else int(now // DAY)
        first = _number(self.first) if self.first else last - DEFAULT_DAYS + 1
        if first > last:
            raise invalid("from must not be after to, which is today unless you give it.", "from")
        return range(first, last + 1)


class UsageQuery(SelectionQuery):
    group_by: list[str] = []
    format: Annotated[Literal["json", "csv"], BeforeValidator(_read_format)] = "json"

    def groups(self) -> list[Group]:
        asked = set(re.findall(r"[^,\s]+", ",".join(self.group_by).lower()))
        if not asked.issubset(GROUPS):
            raise invalid(f"group_by takes any of {', '.join(GROUPS)}, with commas between them.", "group_by")
        return [group for group in GROUPS if group in asked] or DEFAULT_GROUPS


@dataclass
class UsageApi:
    store: Store
    ledger: Ledger
    keyring: Keyring
    router: Router
    _queues: CallerQueues = field(default_factory=CallerQueues)
    _builders: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(REPORTS_AT_ONCE))

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("GET", "/v1/usage", self.get_usage, "usage", report.Report, also_sends=("text/csv",)),
            Endpoint("GET", "/v1/usage/retirements", self.get_retirements, "usage", Retirements),
        ]

    async def get_usage(self, request: Current, query: Annotated[UsageQuery, Query()]) -> Response:
        """Usage and cost in US dollars, and what remains of each budget.

        `from` and `to` are UTC days such as 2030-01-31, both included; the default is the last 31. `month` is one such
        as 2030-01. `group_by` takes any of day, team, caller, user and model; the default is day,caller,model.
        Only an operator sees other callers. `cost` leaves out `unpriced_requests`, and is null if it has no others.
        """
        selection, groups = self._select(request.caller, query), query.groups()
        async with self._reading(request):
            rows = totals(self.store, selection, groups)
            if query.format == "csv":
                reply = Response(await report.as_csv(rows, groups), headers=_CSV_HEADERS, media_type="text/csv")
            else:
                pieces = await report.json_rows(rows, groups)
                reply = JsonBytes(report.as_json(pieces, await self._budgets(request.caller, selection)))
        request.load.require_room(request, len(reply.body))  # It counts as memory until the client has read it.
        return reply

    async def get_retirements(self, request: Current, query: Annotated[SelectionQuery, Query()]) -> Response:
        """Who has called a model that has an end date, by default in the last 31 days.

        Only an operator sees other callers.
        """
        selection = self._select(request.caller, query)
        async with self._reading(request):
            return json_response(await retirements(self.store, self.router.catalog, selection))

    def _select(self, asker: Caller, query: SelectionQuery) -> Selection:
        now, name = self.ledger.clock(), query.caller
        days = query.days(now)
        if name not in (None, asker.name):
            require_operator(asker, "see other callers' usage", "caller")
        name = name if asker.settings.operator else asker.name
        return Selection(days, now, name, query.team)

    async def _budgets(self, asker: Caller, selection: Selection) -> Json:
        """A team's budget would tell one member what the others have spent, so it is for operators."""
        if not asker.settings.operator:
            callers, teams = [asker], {}
        elif selection.caller:
            callers = [caller] if (caller := self.keyring.find(selection.caller)) else []
            teams = {each.settings.team: each.team for each in callers if each.settings.team and each.team}
        else:
            callers, teams = self.keyring.callers if self.keyring.has_budgets else [], dict(self.keyring.teams)
        if selection.team:
            callers = [each for each in callers if each.settings.team == selection.team]
            teams = {name: team for name, team in teams.items() if name == selection.team}
        budgets = {"budgets": await report.budget_rows(self.ledger, "caller", caller_subjects(callers), {})}
        names = team_subjects(teams)
        if rows := await report.budget_rows(self.ledger, "team", names, names):
            budgets["team_budgets"] = rows
        return budgets

    @asynccontextmanager
    async def _reading(self, request: Request) -> AsyncIterator[None]:
        """A report is built in memory, so only a few are at one time."""
        request.watch()
        async with self._queues.turn(request.caller.name), self._builders:
            with store_needed("Usage cannot be read while the gateway's store is down."):
                await self.ledger.flush()
                yield


def _number(day: date) -> int:
    return (day - date(1970, 1, 1)).days
