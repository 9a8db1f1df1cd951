"""Teams: making, reading, changing and deleting them."""

from dataclasses import dataclass
from typing import Literal

from adapters.core import Json
from gateway.apis.keys.handling import editing, listing, read_body, refresh
from gateway.apis.keys.shapes import (
    DeletedTeam,
    NewTeam,
    TeamFields,
    TeamObject,
    as_bad_request,
    authors,
    merged,
    without_known_nulls,
)
from gateway.apis.keys.team_editor import TeamEditor, team_not_found
from gateway.auth.keys import Keyring
from gateway.auth.record import TeamRecord
from gateway.auth.stored import StoredKeys
from gateway.http import Current, Endpoint, Response, json_response
from gateway.http.refusals import require_operator
from gateway.http.shapes import Listing
from gateway.settings.keys import TeamSettings


@dataclass
class TeamsApi:
    keyring: Keyring
    stored: StoredKeys

    def endpoints(self) -> list[Endpoint]:
        return [
            Endpoint("POST", "/v1/teams", self.create, "keys", TeamObject, body=NewTeam),
            Endpoint("GET", "/v1/teams", self.list_teams, "keys", Listing[TeamObject]),
            Endpoint("GET", "/v1/teams/{name}", self.get, "keys", TeamObject),
            Endpoint("PATCH", "/v1/teams/{name}", self.update, "keys", TeamObject, body=TeamFields),
            Endpoint("DELETE", "/v1/teams/{name}", self.delete, "keys", DeletedTeam),
        ]

    async def create(self, request: Current) -> Response:
        """Make a team, whose limits its keys share.

        For operators.
        """
        body = await read_body(request)
        with as_bad_request(NewTeam):
            new = NewTeam.model_validate(merged({}, body))
        settings = TeamSettings.model_validate(new.model_dump(exclude={"name"}))
        with editing(request):
            record = await TeamEditor(self.keyring, self.stored, request).create(new.name, settings)
        return json_response(_team_object(record.name, record.settings, record))

    async def list_teams(self, request: Current) -> Response:
        """List the teams by name, from the settings and from the API.

        For operators.
        """
        require_operator(request.caller, "see teams")
        await refresh(self.stored)
        teams = [self._describe(name) for name in sorted(self.keyring.teams)]
        return listing(teams, len(teams))

    async def get(self, request: Current, name: str) -> Response:
        """Read a team's settings.

        For operators.
        """
        require_operator(request.caller, "see teams")
        await refresh(self.stored)
        return json_response(self._describe(name))

    async def update(self, request: Current) -> Response:
        """Change the fields of a team that are given. Null lifts a limit.

        For operators. `labels` are merged in the same way.
        """
        name, patch = request.scope["path_params"]["name"], await read_body(request)
        with as_bad_request(TeamFields):
            TeamFields.model_validate(without_known_nulls(patch, TeamFields))
        with editing(request):
            record = await TeamEditor(self.keyring, self.stored, request).update(name, patch)
        return json_response(_team_object(name, record.settings, record))

    async def delete(self, request: Current, name: str, source: Literal["api"] | None = None) -> Response:
        """Delete a team that has no keys.

        For operators. With `source=api`, it deletes a team that is hidden by one in the settings.
        """
        require_operator(request.caller, "manage keys and teams")
        with editing(request):
            await TeamEditor(self.keyring, self.stored, request).delete(name, even_if_hidden=source == "api")
        return json_response({"object": "team", "name": name, "deleted": True})

    def _describe(self, name: str) -> Json:
        if settings := self.keyring.keys.teams.get(name):
            return _team_object(name, settings, None) | {"hides_api_team": name in self.stored.teams}
        if name not in self.stored.teams:
            raise team_not_found(name)
        return _team_object(name, self.stored.teams[name], self.stored.team_records[name])


def _team_object(name: str, settings: TeamSettings | None, record: TeamRecord | None) -> Json:
    source, fields = "api" if record else "file", settings.model_dump() if settings else {}
    return {"object": "team", "name": name, "source": source, **fields, **authors(record), "hides_api_team": False}
