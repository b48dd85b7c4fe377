"""The settings of audiences, destinations and sync approval."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from idr_platform.settings.section import EnvironmentVariableName, Name, Section

ALL_PROFILES_SQL = "SELECT * FROM golden_record"
AUDIENCE_SCHEMA = "audiences"  # the SQL schema in which a query finds other audiences
SUPPRESSION_DESTINATION_TYPES = ("file", "webhook", "meta", "google")
# String literals and comments are matched first, so that their text is not taken for a reference.
_AUDIENCE_REFERENCE = re.compile(
    rf"""'[^']*'|--[^\n]*|/\*.*?\*/|\b{AUDIENCE_SCHEMA}"?\s*\.\s*(?:"([^"]+)"|(\w+))""", re.I | re.S
)


def check_url(url: str) -> str:
    """Return `url`. Raises ValueError if it has credentials, or uses plain HTTP to a remote host."""
    parts = urlsplit(url)
    is_loopback_http = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
    if not parts.hostname or not (parts.scheme == "https" or is_loopback_http):
        raise ValueError("must start with https://, or with http:// for this machine")
    if parts.username or parts.password:
        raise ValueError("must contain no user name or password")
    return url


Url = Annotated[str, AfterValidator(check_url)]
RemoteId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_]+$")]
GoogleAccount = Annotated[RemoteId, BeforeValidator(lambda text: str(text).replace("-", ""))]


class Audience(Section):
    """The definition of an audience. Consent is applied to the result of its query."""

    kind: Literal["marketing", "suppression"] = Field(
        "marketing",
        description="`suppression` is a list of people to exclude. It needs no grant, and includes opt-outs.",
    )
    sql: str = Field(
        ALL_PROFILES_SQL,
        description="A query that returns a `profile_id` column. It can read `audiences.NAME`.",
    )
    purpose: Name = Field("email", description="The purpose for which an address must have a grant.")
    require_grant: bool = Field(
        True,
        description="If false, addresses need no grant, and a withdrawal of any purpose suppresses them.",
    )
    send: list[Literal["email", "phone"]] | None = Field(
        None,
        min_length=1,
        description="The addresses to send. By default both, unless the purpose's name has `email` or `sms`.",
    )
    fields: list[Name] = Field(
        [], description="Additional columns of the query, for file, webhook and Klaviyo destinations."
    )
    observed_only: bool = Field(False, description="Exclude profiles that depend on a probabilistic match.")
    min_confidence: float = Field(0, ge=0, le=1, description="Exclude profiles with a lower confidence.")

    @property
    def is_suppression(self) -> bool:
        return self.kind == "suppression"

    @property
    def needs_grant(self) -> bool:
        return self.require_grant and not self.is_suppression

    @property
    def address_types(self) -> list[str]:
        """The identifier types that are sent."""
        if self.is_suppression:
            return [*(self.send or ("email", "phone"))]
        implied_types = [
            type_ for word, type_ in (("email", "email"), ("sms", "phone")) if word in self.purpose
        ]
        return [*(self.send or implied_types or ("email", "phone"))]

    @model_validator(mode="before")
    @classmethod
    def _default_empty_section(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        for name in {name.lower() for name in self.fields} & {"profile_id", "email", "phone"}:
            raise ValueError(f"`{name}` cannot be in `fields`: consent decides which address is sent")
        if len(set(self.fields)) < len(self.fields):
            raise ValueError("`fields` names a column twice")
        return self


class DestinationSection(Section):
    audience: Name = Field(description="The audience that it receives.")


class FileDestination(DestinationSection):
    """A CSV file that every sync replaces."""

    type: Literal["file"] = Field("file", description="The default type.")
    path: str | None = Field(None, description="Relative to `idr.yaml`. By default under `audiences/`.")


class WebhookDestination(DestinationSection):
    """Your own endpoint, which receives signed changes."""

    type: Literal["webhook"] = Field(description="`webhook`.")
    url: Url = Field(description="Where changes are posted.")
    secret_env: EnvironmentVariableName = Field(
        "IDR_WEBHOOK_SECRET", description="The variable with the `whsec_` secret."
    )


class MetaDestination(DestinationSection):
    """A Meta Custom Audience."""

    type: Literal["meta"] = Field(description="`meta`.")
    audience_id: RemoteId = Field(description="The id of the custom audience.")
    token_env: EnvironmentVariableName = Field(
        "META_ACCESS_TOKEN", description="The variable with the access token."
    )
    version: str = Field("v27.0", pattern=r"^v\d+\.\d+$", description="The Graph API version.")
    base_url: Url = Field("https://graph.facebook.com", description="The API's base URL.")


class GoogleDestination(DestinationSection):
    """A Google Customer Match list, through the Data Manager API."""

    type: Literal["google"] = Field(description="`google`.")
    account_id: GoogleAccount = Field(description="The Google Ads account that owns the list.")
    login_account_id: GoogleAccount | None = Field(None, description="The manager account, if one is used.")
    audience_id: RemoteId = Field(description="The id of the user list.")
    client_id_env: EnvironmentVariableName = Field(
        "GOOGLE_CLIENT_ID", description="The variable with the OAuth client id."
    )
    client_secret_env: EnvironmentVariableName = Field(
        "GOOGLE_CLIENT_SECRET", description="The variable with its secret."
    )
    refresh_token_env: EnvironmentVariableName = Field(
        "GOOGLE_REFRESH_TOKEN", description="The variable with the OAuth refresh token."
    )
    base_url: Url = Field("https://datamanager.googleapis.com", description="The API's base URL.")
    token_url: Url = Field("https://oauth2.googleapis.com/token", description="Where tokens are refreshed.")


class KlaviyoDestination(DestinationSection):
    """A Klaviyo list."""

    type: Literal["klaviyo"] = Field(description="`klaviyo`.")
    list_id: RemoteId = Field(description="The id of the list.")
    key_env: EnvironmentVariableName = Field(
        "KLAVIYO_API_KEY", description="The variable with the private API key."
    )
    revision: str = Field("2026-07-15", pattern=r"^[\w.-]+$", description="The API revision.")
    base_url: Url = Field("https://a.klaviyo.com", description="The API's base URL.")


def _apply_default_type(value: Any) -> Any:
    return {"type": "file"} | value if isinstance(value, dict) else value


Destination = Annotated[
    FileDestination | WebhookDestination | MetaDestination | GoogleDestination | KlaviyoDestination,
    Field(discriminator="type"),
    BeforeValidator(_apply_default_type),
]


class Sync(Section):
    """The limits above which a change caused by new settings waits for `idr approve`."""

    mass_share: float = Field(
        0.1, ge=0, description="The limit on additions or removals, as a fraction of a destination's members."
    )
    mass_members: int = Field(
        10, ge=0, description="The limit as a member count. A change must exceed both limits."
    )


def select_referenced_audiences(audience: Audience, audiences: dict[str, Audience]) -> dict[str, Audience]:
    """Return those of `audiences` that the query of `audience` names. SQL names are case-insensitive."""
    names = {(quoted or bare).lower() for quoted, bare in _AUDIENCE_REFERENCE.findall(audience.sql)}
    return {name: each for name, each in audiences.items() if name.lower() in names}


def select_upstream_audiences(audience: Audience, audiences: dict[str, Audience]) -> dict[str, Audience]:
    """Return those of `audiences` that `audience` refers to, directly or transitively."""
    upstream = select_referenced_audiences(audience, audiences)
    for referenced in list(upstream.values()):
        upstream |= select_upstream_audiences(referenced, audiences)
    return upstream


def _check_audience_references(audiences: dict[str, Audience]) -> None:
    """Raise ValueError if the references between `audiences` form a cycle."""
    graph = {name: select_referenced_audiences(each, audiences) for name, each in audiences.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise ValueError(f"audiences.{cycle[0]}.sql: refers to itself ({' -> '.join(cycle)})") from None


def check_destinations(audiences: dict[str, Audience], destinations: dict[str, Destination]) -> None:
    """Raise ValueError if one of `destinations` cannot receive its audience, or `audiences` has a cycle."""
    _check_audience_references(audiences)
    for name, destination in destinations.items():
        if destination.audience not in audiences:
            audience_names = ", ".join(audiences) or "none"
            raise ValueError(f"destinations.{name}.audience: not one of the audiences ({audience_names})")
        is_suppression = audiences[destination.audience].is_suppression
        if is_suppression and destination.type not in SUPPRESSION_DESTINATION_TYPES:
            raise ValueError(
                f"destinations.{name}.audience: `{destination.audience}` is a suppression list, which "
                f"includes people who opted out, so it cannot be sent to {destination.type}; "
                f"use one of {', '.join(SUPPRESSION_DESTINATION_TYPES)}"
            )
