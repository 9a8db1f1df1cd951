"""The callers that the settings name."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.auth.allow_list import Principal, match
from gateway.auth.callers import Caller
from gateway.auth.digests import digest
from gateway.auth.record import KeyRecord
from gateway.auth.refusal import Refusal
from gateway.settings import Settings
from gateway.settings.issuers import Issuer
from gateway.settings.keys import KeySettings, TeamSettings


def callers_of(settings: Settings) -> dict[str, Caller]:
    """By digest."""
    callers: dict[str, Caller] = {}
    for key in settings.api_keys:
        known = digest(key.get_secret_value().encode())
        # Named by its digest, so that its tasks and spend follow it wherever it stands in the list.
        callers[known] = Caller.of(f"key-{known[-10:]}", KeySettings(digests=[known]), settings.teams)
    for name, entry in settings.keys.items():
        callers |= dict.fromkeys(entry.digests, Caller.of(name, entry, settings.teams))
    return callers


@dataclass(slots=True)
class Keys:
    """The settings' keys as last accepted. A reload replaces the whole value, so no thread sees half of one."""

    callers: Mapping[str, Caller]
    """By digest."""
    required: bool
    teams: Mapping[str, TeamSettings]
    issuers: Mapping[str, Issuer]
    reload_failed: bool = False
    former_teams: Mapping[str, TeamSettings] = field(default_factory=dict)
    """Those that were removed while a token's caller names them. It keeps their last limits."""
    by_name: dict[str, Caller] = field(init=False)
    names: list[str] = field(init=False)
    """In order."""
    templates: set[str] = field(init=False)
    """The names under which each principal is a caller of its own."""
    has_budgets: bool = field(init=False)
    _allowed: set[tuple[str, Principal]] = field(init=False, default_factory=set)
    """So that a batch does not search a long allow-list for each line."""

    def __post_init__(self) -> None:
        """What takes time in proportion to the keys is done here, in the thread that reads the file."""
        self.by_name = {caller.name: caller for caller in self.callers.values()}
        by_token = {name: entry for issuer in self.issuers.values() for name, entry in issuer.callers.items()}
        teams = {**self.former_teams, **self.teams}
        self.by_name |= {name: Caller.of(name, entry, teams) for name, entry in by_token.items()}
        self.templates = {name for name, entry in by_token.items() if entry.each_is == "caller"}
        self.names = sorted(self.by_name)
        has_team_budget = any(team.budgets for team in self.teams.values())  # A stored key may be in that team.
        self.has_budgets = has_team_budget or any(caller.has_budgets for caller in self.by_name.values())

    def allows(self, name: str, principal: Principal) -> bool:
        """Whether a token for the principal would be that caller's."""
        if (name, principal) not in self._allowed:
            for issuer in self.issuers.values():
                with suppress(Refusal):
                    if match(issuer, principal) == name:
                        self._allowed.add((name, principal))
        return (name, principal) in self._allowed

    def sharer_of(self, record: KeyRecord) -> str | None:
        """The key here that has one of a stored key's digests."""
        return next((self.callers[known].name for known in record.digests if known in self.callers), None)

    def hider_of(self, record: KeyRecord) -> str | None:
        """The caller here that has a stored key's name or digest, and so comes before it."""
        return record.name if record.settings and record.name in self.by_name else self.sharer_of(record)

    @classmethod
    def of(cls, settings: Settings) -> "Keys":
        callers = callers_of(settings)
        return cls(
            callers, settings.require_keys or bool(callers or settings.issuers), settings.teams, settings.issuers
        )
