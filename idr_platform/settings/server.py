"""Settings for `idr serve` and for the registry of organisations."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from idr_platform.settings.section import EnvironmentVariableName, Name, Section
from idr_platform.settings.sources import Columns, Source, to_column_list

COLLECTOR_SOURCE = "collector"  # the source name of events from the tracking API
TABLE_KINDS = ("mapping", "domain", "slug")


class Webhook(Section):
    """A vendor's signed deliveries, received at `/v1/webhooks/SOURCE`."""

    signature: Literal["standard", "callrail"] = Field(
        "standard", description="Standard Webhooks, or CallRail's `Signature` header."
    )
    secret_env: EnvironmentVariableName = Field(
        description="The environment variable with the signing secret. Separate several with spaces."
    )
    add: dict[str, str] = Field(
        {}, description="Constant values, such as your account id, added to every payload."
    )


class Server(Section):
    write_key_env: EnvironmentVariableName | None = Field(
        None,
        description="The environment variable with the brand's write keys, separated by spaces. "
        "Default: `IDR_WRITE_KEY`, or with several brands `IDR_WRITE_KEY_<BRAND>`.",
    )
    webhooks: dict[Name, Webhook] = Field(
        {}, description="Keyed by the name of the source that receives the payloads."
    )
    keep_days: int = Field(
        90,
        ge=0,
        description="The minimum time for which received payloads (tracking events, webhooks and manual "
        "entries) stay in the journal, where a changed mapping can still read them.",
    )
    resident_records: int = Field(
        15_000_000,
        ge=0,
        description="While the explorer is in use, a brand with up to this many records is held in memory. "
        "A larger one is read from its files, and its pages are slower.",
    )
    dagster_url: str = Field(
        "http://127.0.0.1:3000",
        pattern=r"^https?://\S+$",
        description="The base URL of the explorer's links to Dagster.",
    )


class LookUp(Section):
    """A rule that resolves a record to an entity."""

    by: Literal["id", "mapping", "domain", "slug", "sender"] = Field(
        description="The entity's own id, a translation table, the domain of a URL or an email, "
        "a slug in some text, or the sender's approved history."
    )
    columns: Columns = Field(
        description="The columns that hold the value. A `mapping` takes several as one key."
    )
    table: Name | None = Field(
        None, description="The mappings to look in. Default for `domain` and `slug`: that word."
    )
    pattern: str | None = Field(
        None, description="For `slug`: a regular expression whose one group is the slug."
    )

    @property
    def table_name(self) -> str:
        return self.table or self.by

    @property
    def key_format(self) -> tuple[str, int]:
        """The normalisation kind and the number of parts of the keys in its mapping table."""
        return self.by, len(to_column_list(self.columns)) if self.by == "mapping" else 1

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if not to_column_list(self.columns):
            raise ValueError("columns: name at least one")
        if self.by == "mapping" and not self.table:
            raise ValueError("table: a `mapping` needs one")
        if self.by in ("id", "sender") and self.table:
            raise ValueError(f"table: `{self.by}` uses none")
        if self.by == "sender" and len(to_column_list(self.columns)) > 1:
            raise ValueError("columns: a record has one sender")
        if (self.by == "slug") != bool(self.pattern):
            raise ValueError("pattern: a `slug` needs one, and no other look-up takes one")
        try:
            if self.pattern and re.compile(self.pattern).groups != 1:
                raise ValueError("pattern: put the slug, and nothing else, in parentheses")
        except re.error as error:
            raise ValueError(f"pattern: {error}") from None
        return self


class Registry(Section):
    sources: dict[Name, list[LookUp]] = Field(
        {}, description="The sources whose records need an entity, each with its look-ups in priority order."
    )
    id_format: Literal["uuid", "hex"] = Field(
        "uuid", description="What follows the prefix in every entity id: a UUID, or 32 hexadecimal digits."
    )
    id_prefix: str = Field("", pattern=r"^[\w-]*$", description="What every entity id starts with.")
    shared_senders: list[Annotated[str, StringConstraints(pattern=r"^\S+\.\S+$")]] = Field(
        [], description="Addresses and domains that send for many entities, and so are never trusted."
    )
    trust_no_reply: bool = Field(
        False, description="Let addresses such as `noreply@` become trusted. Most belong to vendors."
    )

    @property
    def tables(self) -> dict[str, LookUp]:
        """One look-up for each mapping table, by table name."""
        lookups = (lookup for source_lookups in self.sources.values() for lookup in source_lookups)
        return {lookup.table_name: lookup for lookup in lookups if lookup.by in TABLE_KINDS}


def check_served_sources(server: Server, registry: Registry, sources: Mapping[str, Source]) -> None:
    """Raise ValueError if a webhook or look-up names a source that is undefined or does not support it."""
    names_by_setting = {"server.webhooks": list(server.webhooks), "registry.sources": list(registry.sources)}
    for setting, names in names_by_setting.items():
        for name in set(names) - set(sources):
            raise ValueError(f"{setting}.{name}: no source has this name; add it under `sources`")
        for name in (name for name in names if sources[name].database):
            raise ValueError(f"{setting}.{name}: a source with a `database` takes no webhook and no look-ups")
    for name in server.webhooks:
        if sources[name].snapshot:
            raise ValueError(f"sources.{name}.snapshot: a webhook's deliveries are not a full snapshot")
    for name, lookups in registry.sources.items():
        if "entity_id" in sources[name].roles:
            raise ValueError(
                f"sources.{name}.columns.entity_id: the registry sets it; use a look-up `by: id`"
            )
        for lookup in lookups:
            if (
                lookup.by in TABLE_KINDS
                and registry.tables[lookup.table_name].key_format != lookup.key_format
            ):
                raise ValueError(
                    f"registry.sources.{name}: another look-up uses `{lookup.table_name}` differently"
                )
    if COLLECTOR_SOURCE in server.webhooks or COLLECTOR_SOURCE in registry.sources:
        raise ValueError(
            f"the source `{COLLECTOR_SOURCE}` takes tracking events, with no webhook and no look-ups"
        )
    if COLLECTOR_SOURCE in sources and sources[COLLECTOR_SOURCE].database:
        raise ValueError(
            f"sources.{COLLECTOR_SOURCE}: that name is reserved for tracking events; rename your source"
        )
