"""The normalise stage: converts raw signatures to display values and comparison keys."""

from collections.abc import Callable
from functools import partial

import polars as pl

from idr_platform.core.columns import (
    ADOPTED_ID_COLUMN,
    CONSENT_PREFIX,
    CONSENT_TIME_PREFIX,
    DISPLAY_COLUMNS,
    FIELD_PREFIX,
    ID_PREFIX,
    KEY_COLUMNS,
    NUMBER_PREFIX,
    PERSON_COLUMNS,
    PREVIOUS_PREFIX,
    filter_by_prefix,
    format_id_column,
    group_id_columns,
)
from idr_platform.core.concurrency import run_concurrently
from idr_platform.core.normalise.addresses import normalise_addresses
from idr_platform.core.normalise.birth_dates import normalise_birth_dates
from idr_platform.core.normalise.contact_lists import split_contact_lists
from idr_platform.core.normalise.evidence import make_contact_keys, normalise_genders, normalise_id_numbers
from idr_platform.core.normalise.identifiers import CONTACT_TYPES, normalise_identifier, normalise_ids
from idr_platform.core.normalise.locations import (
    has_no_leading_zero_zip,
    is_country_code,
    normalise_countries,
    normalise_localities,
    normalise_postcodes,
)
from idr_platform.core.normalise.names import NAME_ROLES, normalise_names
from idr_platform.core.normalise.organisations import normalise_organisations
from idr_platform.core.normalise.series import (
    apply_to_rows_where,
    apply_where,
    is_all_null,
    keep_where,
    make_null_series,
)
from idr_platform.core.normalise.text_repair import repair_text_column
from idr_platform.core.normalise.times import get_region_date_order
from idr_platform.core.normalise.titles import infer_title_genders
from idr_platform.settings.model import Settings
from idr_platform.settings.sources import ATTRIBUTE_ROLES, Source

_PREVIOUS_KEYS = ("given_key", "family_key", "address_key", "city_key", "postcode_key")
Columns = dict[str, pl.Series]


def normalise_signatures(signatures: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return `signatures` in the same order, with every value normalised, or null if it is unusable.

    `signatures` has the columns signature and source, and any of PERSON_COLUMNS, adopted_id and the prefixed
    columns (see `core.columns`). The result has signature, source, DISPLAY_COLUMNS, KEY_COLUMNS,
    is_order_assumed, the keys of any `previous_` roles, and the same adopted_id and prefixed columns. A row's
    result depends only on that row and its source's settings.
    The further values of an email or phone cell that lists several get `id:` columns of their own.
    """
    signatures = signatures.with_columns(**_split_contact_columns(signatures))
    raw = {name: signatures[name].cast(pl.String) for name in PERSON_COLUMNS if name in signatures}
    raw = {name: values for name, values in raw.items() if not is_all_null(values)}
    person = {"country": normalise_countries(raw["country"])} if "country" in raw else {}
    regions = _get_source_setting(signatures["source"], settings, lambda source: source.region.upper())
    regions = _resolve_regions(person.get("country"), regions)
    name_orders = _get_source_setting(signatures["source"], settings, lambda source: source.name_order or "")
    locations, names, births, identifiers = run_concurrently(
        signatures.height,
        partial(_normalise_location_columns, raw, regions),
        partial(_normalise_name_columns, raw, name_orders),
        partial(
            _normalise_birth_columns,
            raw,
            _get_source_setting(signatures["source"], settings, _get_birth_date_order),
        ),
        partial(_normalise_identifier_columns, signatures, regions),
    )
    person |= locations | names | births
    person |= make_contact_keys(signatures, identifiers, person)
    dtypes = DISPLAY_COLUMNS | dict.fromkeys(KEY_COLUMNS, pl.String())
    return signatures.select("signature", "source").with_columns(
        **identifiers,
        **{name: person.get(name, pl.lit(None, dtype)) for name, dtype in dtypes.items()},
        is_order_assumed=person.get("is_order_assumed", pl.lit(None, pl.Boolean)),
        **_normalise_previous_columns(raw, name_orders, regions),
        **_normalise_other_columns(signatures),
    )


def count_unusable_values(signatures: pl.DataFrame, normalised: pl.DataFrame) -> dict[str, int]:
    """Count, per column, the non-blank values of `signatures` that are null in `normalised`.

    The frames are the input and the result of `normalise_signatures`. Zero counts are omitted.
    """
    # These input columns are usable if any of their output columns is not null.
    output_columns = {
        "full_name": ["first_name", "last_name"],
        "address2": ["address"],
        "date_of_birth": ["date_of_birth", "birth_key"],
    }
    counts = {}
    for name in (
        *ATTRIBUTE_ROLES,
        ADOPTED_ID_COLUMN,
        *filter_by_prefix(signatures.columns, ID_PREFIX),
        *filter_by_prefix(signatures.columns, NUMBER_PREFIX),
    ):
        if name in signatures and not is_all_null(signatures[name]):
            is_null = normalised.select(
                pl.all_horizontal(pl.col(output_columns.get(name, name)).is_null())
            ).to_series()
            unusable = signatures[name].filter(is_null & signatures[name].is_not_null())
            counts[name] = int((unusable.cast(pl.String).str.strip_chars() != "").sum())
    return {name: count for name, count in counts.items() if count}


def _split_contact_columns(signatures: pl.DataFrame) -> Columns:
    """Split each email and phone column: `id:email` has its first value, `id:email:1:2` its second."""
    columns_by_type = group_id_columns(signatures.columns)
    return {
        f"{name}{':1' if name == format_id_column(type_) else ''}:{position}"
        if position > 1
        else name: values
        for type_ in CONTACT_TYPES
        for name in columns_by_type.get(type_, [])
        for position, values in enumerate(split_contact_lists(type_, signatures[name].cast(pl.String)), 1)
    }


def _get_birth_date_order(source: Source) -> str:
    return source.birth_date_order or get_region_date_order(source.region)


def _get_source_setting(
    sources: pl.Series, settings: Settings, get_setting: Callable[[Source], str]
) -> str | pl.Series:
    """Return `get_setting` of each row's source, as a single string if it is the same for all `sources`."""
    setting_by_source = {
        name: get_setting(settings.sources.get(name) or Source.model_construct()) for name in sources.unique()
    }
    if len(set(setting_by_source.values())) > 1:
        return sources.cast(pl.String).replace_strict(setting_by_source)
    return next(iter(setting_by_source.values()), "")


def _resolve_regions(countries: pl.Series | None, regions: str | pl.Series) -> str | pl.Series:
    """Return each row's country code where it has one, and otherwise its value of `regions`."""
    if countries is None:
        return regions
    return keep_where(countries, is_country_code(countries)).fill_null(regions)


def _normalise_by_setting(
    values: pl.Series, setting: str | pl.Series, normalise: Callable[[pl.Series, str], pl.DataFrame]
) -> Columns:
    """Apply `normalise` to `values`, grouped by each row's `setting`, and return the resulting columns."""

    def normalise_subset(value: str, subset: pl.Series) -> pl.DataFrame:
        return normalise(subset, value)

    if isinstance(setting, str):
        return normalise(values, setting).to_dict()
    results = normalise(values.clear(), "").clear(len(values))
    for value in setting.unique():
        results = apply_to_rows_where(results, setting == value, values, partial(normalise_subset, value))
    return results.to_dict()


def _normalise_name_columns(raw: Columns, name_orders: str | pl.Series) -> Columns:
    names = pl.DataFrame({name: raw[name] for name in NAME_ROLES if name in raw})
    columns = {}
    if names.width:
        columns = _normalise_by_setting(
            names.to_struct(), name_orders, lambda rows, order: normalise_names(rows.struct.unnest(), order)
        )
    if "organisation" in raw:
        columns |= normalise_organisations(repair_text_column(raw["organisation"])).to_dict()
    if "gender" in raw:
        columns["gender"] = columns["gender_key"] = normalise_genders(raw["gender"])
    for name in ("salutation", "full_name", "first_name"):
        if name in raw and not is_all_null(genders := infer_title_genders(raw[name])):
            columns["gender_key"] = columns.get("gender_key", genders).fill_null(genders)
    return columns


def _normalise_previous_columns(
    raw: Columns, name_orders: str | pl.Series, regions: str | pl.Series
) -> Columns:
    """Return the keys of the `previous_` roles in `raw`, each normalised like the current value."""
    previous = {
        name.removeprefix(PREVIOUS_PREFIX): raw[name] for name in filter_by_prefix(raw, PREVIOUS_PREFIX)
    }
    columns = _normalise_name_columns(previous, name_orders) | _normalise_location_columns(previous, regions)
    if "full_name" in previous:
        # A previous name of one word is a surname.
        is_single_word = columns["family_key"].is_null() & previous["full_name"].is_not_null()
        columns["family_key"] = columns["given_key"].zip_with(is_single_word, columns["family_key"])
        columns["given_key"] = keep_where(columns["given_key"], ~is_single_word)
    return {PREVIOUS_PREFIX + name: columns[name] for name in _PREVIOUS_KEYS if name in columns}


def _normalise_birth_columns(raw: Columns, orders: str | pl.Series) -> Columns:
    return (
        _normalise_by_setting(raw["date_of_birth"], orders, normalise_birth_dates)
        if "date_of_birth" in raw
        else {}
    )


def _normalise_identifier_columns(signatures: pl.DataFrame, regions: str | pl.Series) -> Columns:
    return {
        name: normalise_identifier(type_, signatures[name], regions)
        for type_, names in group_id_columns(signatures.columns).items()
        for name in names
    }


def _normalise_location_columns(raw: Columns, regions: str | pl.Series) -> Columns:
    columns: Columns = {}
    raw = raw | {
        name: repair_text_column(raw[name])
        for name in ("address", "address2", "city", "state")
        if name in raw
    }
    if "state" in raw:
        columns["state"] = normalise_localities(raw["state"])["name"]
    if "city" in raw:
        columns["city"], columns["city_key"] = normalise_localities(raw["city"])
    if "postcode" in raw:
        columns |= _normalise_by_setting(raw["postcode"], regions, normalise_postcodes)
    if "postcode" in raw and "state" in raw:
        # US is also the default region, so a short postcode is not padded if its state rules out a ZIP code
        # with a leading zero.
        needs_no_padding = (
            has_no_leading_zero_zip(columns["state"])
            & (regions == "US")
            & (raw["postcode"].str.len_bytes() < 5)
        )
        columns["postcode"] = apply_where(
            columns["postcode"],
            needs_no_padding,
            raw["postcode"],
            lambda subset: normalise_postcodes(subset, "")["postcode"],
        )
    lines = [raw[name] for name in ("address", "address2") if name in raw]
    if not lines:
        return columns
    address = normalise_addresses(lines[0], lines[1] if len(lines) > 1 else make_null_series(len(lines[0])))
    columns |= address.select("address", "address_key").to_dict()
    # A city or postcode inside a one-line address fills the keys, but not the display columns.
    embedded_keys = {}
    if not is_all_null(address["city"]):
        embedded_keys["city_key"] = normalise_localities(address["city"])["key"]
    if not is_all_null(address["postcode"]):
        embedded_keys["postcode_key"] = _normalise_by_setting(
            address["postcode"], regions, normalise_postcodes
        )["postcode_key"]
    return columns | {name: columns.get(name, keys).fill_null(keys) for name, keys in embedded_keys.items()}


def _normalise_other_columns(signatures: pl.DataFrame) -> Columns:
    columns = {
        name: normalise_id_numbers(signatures[name])
        for name in filter_by_prefix(signatures.columns, NUMBER_PREFIX)
    }
    for name in filter_by_prefix(signatures.columns, FIELD_PREFIX):
        columns[name] = signatures[name].cast(pl.String).str.strip_chars().replace("", None)
    if ADOPTED_ID_COLUMN in signatures:
        columns[ADOPTED_ID_COLUMN] = normalise_ids(signatures[ADOPTED_ID_COLUMN].cast(pl.String))
    consent_columns = [
        name for name in signatures.columns if name.startswith((CONSENT_PREFIX, CONSENT_TIME_PREFIX))
    ]
    return columns | {name: signatures[name] for name in consent_columns}
