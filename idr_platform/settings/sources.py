"""The settings of a source: its location, and the roles of its columns."""

import re
import string
from enum import StrEnum, auto
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from idr_platform.settings.attributes import EVENT_COLUMNS, TypedColumn, check_column_names, to_typed_column
from idr_platform.settings.database import Uri
from idr_platform.settings.section import EnvironmentVariableName, Name, Section

# Duplicated from `core/columns.py`, because importing polars would slow down read-only commands.
RECORD_ROLES = ("time", "created", "event", "amount", "refund", "currency", "ip", "user_agent", "entity_id")
# These determine `amount` and `refund`, and are not stored.
ORDER_ROLES = ("status", "line_amount", "quantity")
CALLING_CODE_ROLE = "calling_code"  # its columns pair with the first columns of `phone`
ATTRIBUTE_ROLES = (
    "full_name",
    "first_name",
    "middle_name",
    "last_name",
    "suffix",
    "organisation",
    "date_of_birth",
    "gender",
    "address",
    "address2",
    "city",
    "state",
    "postcode",
    "country",
)
# Each of these holds an earlier value of the role after the prefix `previous_`.
PREVIOUS_ROLES = (
    "previous_full_name",
    "previous_first_name",
    "previous_last_name",
    "previous_address",
    "previous_city",
    "previous_postcode",
)
# These are evidence for matching, and are not part of the golden record.
EVIDENCE_ROLES = ("salutation", *PREVIOUS_ROLES)
PERSON_ROLES = (*ATTRIBUTE_ROLES, *EVIDENCE_ROLES)
FILE_NAME = "$file"  # a pseudo-column for the name of the row's file

# The default mapping of `format: segment`. `sources/segment.py` derives those that are not JSON paths.
SEGMENT_COLUMNS: dict[str, str | list[str]] = {
    "user_id": "userId",
    "order_id": "order.id",
    "email": "traits.email",
    "phone": "traits.phone",
    "anonymous_id": ["anonymousId", "previousId"],
    "device_id": ["context.device.id", "context.device.advertisingId"],
    "full_name": "traits.name",
    "first_name": "traits.firstName",
    "last_name": "traits.lastName",
    "date_of_birth": "traits.birthday",
    "gender": "traits.gender",
    "address": "traits.address.street",
    "city": "traits.address.city",
    "state": "traits.address.state",
    "postcode": "traits.address.postalCode",
    "country": "traits.address.country",
    "time": ["timestamp", "originalTimestamp", "receivedAt"],
    "event": ["event", "type"],
    "amount": "order.amount",
    "refund": "order.refund",
    "currency": "properties.currency",
    "ip": "context.ip",
    "user_agent": "context.userAgent",
}

DateOrder = Literal["dmy", "mdy"]
Columns = str | list[str]
Region = Annotated[
    str,
    StringConstraints(pattern=r"^[A-Z]{2}$"),
    BeforeValidator(lambda code: str(code).upper().replace("UK", "GB")),
]


def _parse_delimiter(value: object) -> object:
    delimiter = "\t" if value in ("tab", r"\t") else value
    if delimiter not in [*string.punctuation.replace('"', ""), "\t"]:
        raise ValueError('must be `tab` or one punctuation character other than `"`, such as ";"')
    return delimiter


Delimiter = Annotated[str, BeforeValidator(_parse_delimiter)]


def _check_upstream_key(key: str) -> str:
    if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", key, re.ASCII):
        raise ValueError("an asset key may have only ASCII letters, digits, `_`, `-`, `.` and `/`")
    if key.startswith("idr/"):
        raise ValueError("the assets under `idr/` depend on the sources, so this would be a cycle")
    return key


# A Dagster asset key, with `/` between its parts. A list of the parts is accepted too.
AssetKey = Annotated[
    str,
    BeforeValidator(lambda key: "/".join(map(str, key)) if isinstance(key, list) else key),
    AfterValidator(_check_upstream_key),
]


class ConsentValue(StrEnum):
    """What a cell of a consent column means."""

    GRANTED = auto()
    WITHDRAWN = auto()
    NONE = auto()
    UNRESOLVED = auto()


class OrderStatus(StrEnum):
    COMPLETED = auto()
    REFUNDED = auto()  # counted, and refunded in full unless the row has a refund amount
    INCOMPLETE = auto()  # pending or failed
    CANCELLED = auto()


class Exclusion(Section):
    """A condition that a cell meets if it has none of these values."""

    model_config = ConfigDict(serialize_by_alias=True)

    excluded: str | list[str] = Field(alias="not", description="A value, or a list of values.")


Conditions = dict[str, str | list[str] | Exclusion]
RowFilter = Conditions | list[Conditions]


class Derived(Section):
    """A column that is computed from others."""

    model_config = ConfigDict(serialize_by_alias=True)

    columns: Columns | None = Field(None, alias="from", description="Columns to join with spaces.")
    value: str | None = Field(None, description="In place of `from`: a constant.")
    filter: RowFilter = Field({}, description="The rows that have the value. It is blank in the others.")

    @property
    def input_columns(self) -> list[str]:
        return [*to_column_list(self.columns), *list_filter_columns(self.filter)]

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if bool(self.columns) == (self.value is not None):
            raise ValueError("set either `from` or `value`")
        return self


class Source(Section):
    """Column names match in any case and spacing. A dot reaches into nested values, as in `traits.email`."""

    path: str | None = Field(None, description="A file or a directory, relative to `idr.yaml`.")
    database: Uri | None = Field(None, description="In place of `path`: a URI, without a password.")
    # These two are excluded from the source's fingerprint, because they do not affect the rows that are read.
    password_env: EnvironmentVariableName | None = Field(
        None, exclude=True, description="The environment variable with the database's password."
    )
    deps: list[AssetKey] = Field(
        [], exclude=True, description="The keys of the Dagster assets that write it, such as `raw/crm`."
    )
    table: str | None = Field(
        None, description="A database's table or view, or an Excel sheet or DuckDB table among several."
    )
    query: str | None = Field(None, description="In place of a database's `table`: a SELECT statement.")
    watermark: str | None = Field(
        None, description="A database column that grows with each change: a time or an integer."
    )
    overlap: int | None = Field(
        None,
        ge=0,
        description="How far below the last watermark a read starts. Default: 3600 seconds, or 10000.",
    )
    format: Literal["table", "segment"] = Field(
        "table", description="`segment` maps Segment and RudderStack events; `columns` adds to that."
    )
    kind: Literal["user", "event"] = Field("user", description="One row per customer, or per occurrence.")
    key: Columns | None = Field(
        None, description="The column, or columns, that identify a row. Default: a hash of its content."
    )
    line_items: bool = Field(
        False, description="A file's rows with one key are lines of one record, such as an order."
    )
    snapshot: bool = Field(
        False,
        description="Rows missing from the newest file are removed. Default for Delta and Iceberg: true.",
    )
    filter: RowFilter = Field(
        {},
        description="Column, to the values of the rows to read, or to `{not: VALUES}`. "
        "A list of such mappings reads the rows that match any.",
    )
    unique: bool = Field(
        False, description="The rows are known to be different people, so no profile gets two of them."
    )
    name_order: Literal["given_first", "family_first"] | None = Field(
        None, description="The order of the words in `full_name`, unless a value shows its own."
    )
    region: Region = Field("US", description="The default country for phone numbers and dates.")
    birth_date_order: DateOrder | None = Field(
        None, description="Whether the day or the month comes first in birth dates. Default: by region."
    )
    date_orders: dict[str, DateOrder] = Field({}, description="The same for time columns, by column.")
    decimal_mark: Literal[".", ","] = Field(
        ".", description="For amounts such as `1,250`, if the rest of the column is ambiguous too."
    )
    amount_unit: Literal["major", "minor"] | None = Field(
        None, description="`minor` if amounts are in cents or the like. Default: by preset or column name."
    )
    refund_unit: Literal["major", "minor"] | None = Field(
        None, description="The unit of `columns.refund`, if it differs from `amount_unit`."
    )
    currency_exponents: dict[str, Annotated[int, Field(ge=0, le=18)]] = Field(
        {}, description="Currency, to the decimal places of its minor unit, where ISO 4217 does not apply."
    )
    encoding: str | None = Field(
        None, description="The code page of non-Unicode files, such as `cp1250`. Default: `cp1252`."
    )
    delimiter: Delimiter | None = Field(
        None, description="The field separator of delimited text, such as `;` or `tab`. Default: detected."
    )
    header: bool = Field(True, description="If false, columns are named `column_1`, `column_2` and so on.")
    derived: dict[Name, Derived] = Field({}, description="Computed columns, which other settings can name.")
    columns: dict[Name, Columns] = Field({}, description="Role or identifier type, to its columns.")
    statuses: dict[str, OrderStatus] = Field(
        {}, description="A value of `columns.status`, to its meaning. Extends the built-in vocabulary."
    )
    numbers: dict[Name, Columns] = Field(
        {}, description="Personal id numbers, such as `passport`: for probabilistic matching only."
    )
    fields: dict[Name, str | TypedColumn] = Field(
        {}, description="Your own golden-record fields, to their columns."
    )
    properties: dict[Name, str | TypedColumn] = Field(
        {}, description="Values to keep with each row or line item, to their columns."
    )
    consent: dict[Name, Columns] = Field(
        {}, description="Purpose, to the columns that grant or withdraw it. `$file` is the file's name."
    )
    opt_outs: dict[Name, Columns] = Field(
        {}, description="Purpose, to the columns in which a tick or a date withdraws it."
    )
    consent_values: dict[str, dict[str, ConsentValue]] = Field(
        {}, description="A consent or opt-out column, to the meaning of each of its values."
    )
    consent_times: dict[str, Columns] = Field(
        {}, description="A consent or opt-out column, to the columns with the time of its last change."
    )
    unresolved: Columns = Field(
        [],
        description="Columns that may bear on consent. Until each is mapped or ignored, syncs only remove.",
    )
    ignore: list[str] = Field([], description="Columns, or `$file`, that state neither consent nor a status.")
    optional: list[str] = Field([], description="Mapped columns that a file may lack.")
    adopt_ids: str | None = Field(None, description="A column of customer ids to keep as profile ids.")
    brand_column: str | None = Field(None, description="Each brand reads only the rows that name it here.")

    @property
    def roles(self) -> dict[str, list[str]]:
        """Return `columns` with each value as a list, omitting roles that are disabled with `[]`."""
        return {role: to_column_list(names) for role, names in self.columns.items() if names}

    @property
    def identifier_types(self) -> list[str]:
        """Return the keys of `columns` that are not built-in roles, and are therefore identifier types."""
        return [
            role
            for role in self.roles
            if role not in (*PERSON_ROLES, *RECORD_ROLES, *ORDER_ROLES, CALLING_CODE_ROLE)
        ]

    @property
    def typed_fields(self) -> dict[str, TypedColumn]:
        return {name: to_typed_column(mapping) for name, mapping in self.fields.items()}

    @property
    def typed_properties(self) -> dict[str, TypedColumn]:
        return {name: to_typed_column(mapping) for name, mapping in self.properties.items()}

    @property
    def purposes(self) -> list[str]:
        return list(self.consent | self.opt_outs)

    @property
    def mapped_columns(self) -> dict[str, str]:
        """Return each column that is read, with the first setting that refers to it."""
        settings = {"key": self.key, "adopt_ids": self.adopt_ids, "brand_column": self.brand_column}
        for section in ("columns", "numbers", "consent", "opt_outs", "consent_times"):
            settings |= {f"{section}.{name}": names for name, names in getattr(self, section).items()}
        settings["filter"] = list_filter_columns(self.filter)
        settings |= {f"derived.{name}": derived.input_columns for name, derived in self.derived.items()}
        for section, mappings in (("fields", self.typed_fields), ("properties", self.typed_properties)):
            settings |= {f"{section}.{name}": mapping.column for name, mapping in mappings.items()}
        setting_by_column: dict[str, str] = {}
        for setting, names in settings.items():
            for name in to_column_list(names):
                if name not in self.derived:
                    setting_by_column.setdefault(name, setting)
        return setting_by_column

    @property
    def has_dependent_rows(self) -> bool:
        """Return whether a row's record depends on other rows, so that an input must be read whole."""
        return self.line_items or "line_amount" in self.roles

    def get_consent_purposes(self) -> dict[str, str]:
        """Return the purpose of each column of `consent` and `opt_outs`."""
        return {
            name: purpose
            for section in (self.consent, self.opt_outs)
            for purpose, names in section.items()
            for name in to_column_list(names)
        }

    def list_reviewed_columns(self) -> list[str]:
        """Return the columns whose bearing on consent the settings state."""
        names = [*self.get_consent_purposes(), *self.ignore]
        return [
            *names,
            *(each for name in names if name in self.derived for each in self.derived[name].input_columns),
        ]

    def list_unresolved_columns(self) -> list[str]:
        """Return the columns of `unresolved` that have been neither mapped nor ignored since."""
        reviewed_columns = self.list_reviewed_columns()
        return [name for name in to_column_list(self.unresolved) if name not in reviewed_columns]

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        # A section whose lines are all commented out is null.
        values = {key: value for key, value in values.items() if value is not None or key == "key"}
        if isinstance(values.get("ignore"), str):
            values["ignore"] = [values["ignore"]]
        if values.get("format") == "segment" and isinstance(columns := values.get("columns", {}), dict):
            return {"kind": "event", "key": "messageId"} | values | {"columns": SEGMENT_COLUMNS | columns}
        return values

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        if "record_id" in self.columns:
            raise ValueError("columns.record_id: name the row's own id with `key`")
        if self.unique and self.kind != "user":
            raise ValueError("unique: needs `kind: user`, because one person can have many events")
        if self.line_items and not self.key:
            raise ValueError("line_items: needs a `key`, which identifies the record of each line")
        for name in set(self.fields) & {*ATTRIBUTE_ROLES, "profile_id", "email", "phone"}:
            raise ValueError(f"fields.{name}: the golden record has this field; map it under `columns`")
        check_column_names("properties", list(self.properties), list(EVENT_COLUMNS), "`events.SOURCE`")
        times = [*self.roles.get("time", []), *self.roles.get("created", [])]
        times += [each.column for each in (*self.typed_fields.values(), *self.typed_properties.values())]
        for name in set(self.date_orders) - set(times):
            raise ValueError(f"date_orders.{name}: not a column of `columns.time` or `columns.created`")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding: {self.encoding!r} is unknown; try utf-8 or cp1252") from None
        return self

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for setting in ("consent_values", "consent_times"):
            for name in getattr(self, setting).keys() - self.get_consent_purposes().keys():
                raise ValueError(f"{setting}.{name}: not a column of `consent` or `opt_outs`")
        for name, derived in self.derived.items():
            for other in self.derived.keys() & derived.input_columns:
                raise ValueError(f"derived.{name}: `{other}` is derived; give it a name that no column has")
        if len(self.roles.get(CALLING_CODE_ROLE, [])) > len(self.roles.get("phone", [])):
            raise ValueError(
                "columns.calling_code: needs a column of `columns.phone` for each of its columns"
            )
        if "quantity" in self.roles and "line_amount" not in self.roles:
            raise ValueError("columns.quantity: needs `columns.line_amount`, which it multiplies")
        return self

    @model_validator(mode="after")
    def _check_database(self) -> Self:
        if not self.database:
            for name in ("password_env", "query", "watermark"):
                if getattr(self, name):
                    raise ValueError(f"{name}: needs a `database`")
        elif self.path:
            raise ValueError("database: a source has a `path` or a `database`, not both")
        elif bool(self.table) == bool(self.query):
            raise ValueError("database: name either a `table` or a `query`")
        if self.watermark and not self.key:
            raise ValueError("watermark: needs a `key`, to distinguish a changed row from a new one")
        if self.overlap is not None and not self.watermark:
            raise ValueError("overlap: needs a `watermark`")
        return self


def to_filter_list(row_filter: RowFilter) -> list[Conditions]:
    """Return the alternatives of `row_filter`. There are none if it selects every row."""
    return list(filter(None, row_filter if isinstance(row_filter, list) else [row_filter]))


def list_filter_columns(row_filter: RowFilter) -> list[str]:
    return [name for conditions in to_filter_list(row_filter) for name in conditions]


def to_column_list(names: Columns | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])
