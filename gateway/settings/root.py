"""Every setting, with its default."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, PositiveInt, SecretStr, StringConstraints

from adapters.core.labels import LabelName, LabelValue
from gateway.settings.batches import BatchSettings
from gateway.settings.files import FileSettings
from gateway.settings.history import HistorySettings
from gateway.settings.identity import IdentitySettings
from gateway.settings.issuers import Issuer
from gateway.settings.keys import CallerName, KeySettings, TeamSettings
from gateway.settings.limits import Limits
from gateway.settings.media import MediaSettings
from gateway.settings.placeholders import is_placeholder
from gateway.settings.prices import Price
from gateway.settings.records import ContinuitySettings, ResponsesSettings
from gateway.settings.routing import Alias, Location, ProfileSettings, Project, Retries
from gateway.settings.section import Origin, Section
from gateway.settings.tasks import TaskSettings


def split_commas(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _no_placeholder(value: Any) -> Any:
    if isinstance(value, str) and is_placeholder(value):
        raise ValueError(
            "this is a placeholder, which anyone could guess. Give the key itself, or in the file os.environ/NAME"
        )
    return value


Commas = BeforeValidator(split_commas)
NoPlaceholder = BeforeValidator(_no_placeholder)
Port = Annotated[int, Field(ge=0, le=65535)]


class Settings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    host: str = "127.0.0.1"
    port: Port = 8080
    workers: PositiveInt = 1
    ops_port: Port | None = None
    log_requests: bool = True

    project: Project | None = None
    locations: Annotated[list[Location], Commas] = []
    vertex_base_url: Origin | None = None
    access_token: SecretStr | None = None
    """A fixed bearer token for Vertex, in place of Application Default Credentials."""
    labels: dict[LabelName, LabelValue] = {}
    """Billing labels for every request to Gemini or Claude."""

    models: dict[str, Alias] = {}
    profiles: dict[str, ProfileSettings] = {}
    prices: dict[str, Price] = {}
    retries: Retries = Field(default_factory=Retries)
    embedding_concurrency: PositiveInt = 32
    """The calls in flight for one embeddings request."""

    # Checked before it is split too, as a placeholder may have a comma in it.
    api_keys: Annotated[list[Annotated[SecretStr, NoPlaceholder]], Commas, NoPlaceholder] = []
    keys: dict[CallerName, KeySettings] = {}
    teams: dict[CallerName, TeamSettings] = {}
    issuers: dict[CallerName, Issuer] = {}
    require_keys: bool = False
    """Refuse everyone while there are no keys. A file that has `keys`, `api_keys` or `issuers` implies it."""
    cors_origins: Annotated[list[Origin], Commas] = []
    allowed_hosts: Annotated[list[Annotated[str, StringConstraints(to_lower=True)]], Commas] = []
    """Names besides localhost by which a gateway with no keys may be called."""
    identity: IdentitySettings = Field(default_factory=IdentitySettings)
    media: MediaSettings = Field(default_factory=MediaSettings)
    limits: Limits = Field(default_factory=Limits)

    store: str | None = Field(default=None, repr=False)
    """Unset: SQLite in the user's state folder."""
    continuity: ContinuitySettings = Field(default_factory=ContinuitySettings)
    history: HistorySettings = Field(default_factory=HistorySettings)
    files: FileSettings = Field(default_factory=FileSettings)
    batches: BatchSettings = Field(default_factory=BatchSettings)
    tasks: TaskSettings = Field(default_factory=TaskSettings)
    responses: ResponsesSettings = Field(default_factory=ResponsesSettings)
