"""Who is calling, however they proved it."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from adapters.catalog import plain_name
from gateway.settings.keys import Allowance, CallerSettings, TeamSettings


@dataclass(frozen=True)
class Caller:
    name: str
    settings: CallerSettings
    team: TeamSettings | None = None
    """The one that its settings name."""

    @classmethod
    def of(cls, name: str, settings: CallerSettings, teams: Mapping[str, TeamSettings]) -> "Caller":
        return cls(name, settings, teams.get(settings.team or ""))

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def tracks_users(self) -> bool:
        """Whether its end users are limited, reported and recorded. Otherwise their names are never stored."""
        return bool(self.settings.user_header or self.settings.per_user)

    @cached_property
    def has_budgets(self) -> bool:
        """Its own, its team's or its users'."""
        return any(each.budgets for each in self._allowances())

    @cached_property
    def is_rationed(self) -> bool:
        return any(each.is_rationed for each in self._allowances())

    @cached_property
    def is_limited(self) -> bool:
        """Whether any limit applies to its requests."""
        return self.is_rationed or self.has_budgets

    @cached_property
    def for_batch(self) -> "Caller":
        """A batch goes on only while half of each rate and concurrency is free, which leaves that to other requests."""
        if not self.is_rationed:
            return self
        per_user = self.settings.per_user and self.settings.per_user.halved()
        return Caller(self.name, self.settings.halved(per_user=per_user), self.team and self.team.halved())

    def labels(self, common: dict[str, str]) -> dict[str, str]:
        """For Google's bill. Its own beat its team's, which beat those for every request.

        They are in that order too, as Claude takes only the first few.
        """
        if not (self.team or self.settings.labels):
            return common
        own, teams = self.settings.labels, self.team.labels if self.team else {}
        return dict.fromkeys(own | teams, "") | common | teams | own

    def _allowances(self) -> list[Allowance]:
        return [each for each in (self.settings.per_user, self.settings, self.team) if each]

    def may_use(self, *names: str) -> bool:
        """Whether the model is allowed under any of its names."""
        if self.settings.models is None:
            return True
        return any(fnmatchcase(name, pattern) for pattern in self._model_patterns for name in names)

    @cached_property
    def _model_patterns(self) -> list[str]:
        return [plain_name(each) for each in self.settings.models or ()]


LOCAL = Caller("local", CallerSettings(operator=True))
"""Whoever calls a gateway that has no keys."""
ANONYMOUS = Caller("anonymous", CallerSettings(models=[]))
"""Whoever has not shown a key."""
