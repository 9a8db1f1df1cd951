"""Changes to the stored teams."""

from collections.abc import Callable, Sequence

from adapters.core import ApiError, Json
from gateway.apis.keys.shapes import as_bad_request, merged
from gateway.apis.keys.writer import Writer
from gateway.auth.record import TeamRecord
from gateway.settings.keys import TeamSettings

MOST_NAMED = 5
JOINING, DELETING = "joining:{}", "deleting:{}"
"""Claims that are each other's rival, so that no key joins a team while it is deleted. Many can join at once."""


def team_not_found(name: str) -> ApiError:
    return ApiError(404, f"There is no team named {name[:80]!r}.", "team_not_found", "name")


class TeamEditor(Writer):
    async def create(self, name: str, settings: TeamSettings) -> TeamRecord:
        def edit() -> TeamSettings:
            if name in self.keyring.teams:
                raise ApiError(409, f"There is already a team named {name!r}.", "team_exists", "name")
            return settings

        return await self._commit("create", name, edit)

    async def update(self, name: str, patch: Json) -> TeamRecord:
        def edit() -> TeamSettings:
            fields = self._live(name).model_dump(exclude_defaults=True)
            with as_bad_request(TeamSettings):
                return TeamSettings.model_validate(merged(fields, patch))

        return await self._commit("update", name, edit)

    async def delete(self, name: str, *, even_if_hidden: bool) -> None:
        def edit() -> None:
            if even_if_hidden and name in self.keyring.keys.teams and name in self.stored.teams:
                return  # Its keys stay in the settings' team.
            self._live(name)
            if members := sorted(self.stored.members_of(name)):
                named = ", ".join(members[:MOST_NAMED]) + (", and more" if len(members) > MOST_NAMED else "")
                message = f"This team still has keys: {named}. Move or revoke them first."
                raise ApiError(409, message, "team_in_use", "name")

        await self._commit("delete", name, edit, [DELETING.format(name)], [JOINING.format(name)])

    def _live(self, name: str) -> TeamSettings:
        if name in self.keyring.keys.teams:
            message = f"The team {name!r} comes from the gateway's settings. Change it there."
            raise ApiError(409, message, "team_read_only", "name")
        if name not in self.stored.teams:
            raise team_not_found(name)
        return self.stored.teams[name]

    async def _commit(
        self,
        action: str,
        name: str,
        edit: Callable[[], TeamSettings | None],
        claims: Sequence[str] = (),
        rivals: Sequence[str] = (),
    ) -> TeamRecord:
        def next_record(old: TeamRecord | None) -> TeamRecord:
            return TeamRecord(name=name, settings=edit(), **self._authorship(old))

        return await self._save(action, self.stored.team_records, name, next_record, claims=claims, rivals=rivals)
