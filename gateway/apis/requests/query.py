"""The parameters of a search."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from gateway.billing.users import plain_user
from gateway.history.batches import microseconds
from gateway.history.search import END, AnyOf, Place
from gateway.http.query import TypedQuery

Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]
_PLAIN_FILTERS = {"caller", "team", "user", "operation", "status", "error", "client_request_id", "trace_id"}


class RequestsQuery(TypedQuery):
    caller: str | None = None
    team: str | None = None
    user: Annotated[str, AfterValidator(plain_user)] | None = None
    operation: str | None = None
    except_operation: str = Field("", max_length=1000)
    model: str | None = None
    status: int | None = None
    error: str | None = None
    failed: bool | None = None
    client_request_id: str | None = None
    trace_id: Annotated[str, AfterValidator(str.lower)] | None = None
    first: Moment | None = Field(None, alias="from")
    last: Moment | None = Field(None, alias="to")
    limit: int = Field(50, ge=1, le=500)
    after: str | None = Field(None, pattern=r"^[0-9]{1,16}\.[A-Za-z0-9_-]{0,100}$")

    @property
    def since(self) -> int:
        return microseconds(self.first) if self.first else 0

    @property
    def before(self) -> Place:
        places = [END]
        if self.last:
            places.append(Place(microseconds(self.last)))
        if self.after:
            moment, _, request_id = self.after.partition(".")
            places.append(Place(int(moment), request_id))
        return min(places)

    @property
    def unwanted_operations(self) -> set[str]:
        return {name.strip() for name in self.except_operation.split(",")} - {""}

    def wanted(self) -> list[AnyOf]:
        given = self.model_dump(include=_PLAIN_FILTERS, exclude_none=True)
        wanted: list[AnyOf] = [[pair] for pair in given.items()]
        if self.model:
            wanted.append([("model", self.model), ("served_model", self.model)])
        if self.failed is not None:
            wanted.append([("severity", each) for each in (("WARNING", "ERROR") if self.failed else ("INFO",))])
        return wanted


def cursor(place: Place) -> str:
    return f"{place.microseconds}.{place.request_id}"
