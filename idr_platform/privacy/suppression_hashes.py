"""Classifies a data subject's identifiers, and computes the hashes that a SuppressionMatcher looks for."""

from collections.abc import Sequence

import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.normalise.given_names import load_name_variants
from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.core.normalise.placeholders import is_placeholder
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.pipeline.suppression.matcher import (
    FAMILY_NAME,
    GIVEN_NAME,
    SORTED_NAME,
    HashGroup,
    build_name_key,
    hash_values,
    list_identifiers,
)
from idr_platform.queries.ref_syntax import parse_identifier_ref
from idr_platform.resolution.link.observed import LINK_COLUMNS, build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.erasure_log import Hashes
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

NAME_COLUMNS = {"given": pl.String(), "family": pl.String()}


def normalise_identifier_ref(ref: str, settings: Settings) -> pl.DataFrame:
    """Return the normalised values of a `type:value` or bare email `ref`, and no rows for any other REF.

    The columns are signature (always 0), type, value and key. A phone has one row per distinct value in the
    sources' regions.
    """
    type_, values = "", set()
    if identifier := parse_identifier_ref(ref, settings):
        type_, texts = identifier.type, pl.Series([identifier.value])
        regions = {source.region for source in settings.sources.values()}
        values = {normalise_identifier(type_, texts, region).item() for region in regions} - {None}
    rows = pl.DataFrame([(0, type_, value) for value in values], LINK_COLUMNS, orient="row")
    return rows.with_columns(build_link_key_expression(settings))


def classify_identifiers(
    identifiers: pl.DataFrame, profile_ids: Sequence[str], snapshot: Snapshot, settings: Settings
) -> pl.DataFrame:
    """Return the distinct `identifiers` (type, value, key) without placeholders, with three more columns.

    is_shared is true if the value is high-cardinality or a profile outside `profile_ids` holds it.
    is_high_cardinality is the first of those conditions. other_signatures lists those profiles' signatures.
    """
    identifiers = identifiers.select("type", "value", "key").unique()
    placeholder_tests = (
        (pl.col("type") == type_) & is_placeholder(type_, pl.col("value"))
        for type_ in identifiers["type"].unique()
    )
    identifiers = identifiers.filter(~pl.any_horizontal(False, *placeholder_tests))

    keys, link_key = identifiers["key"].implode(), build_link_key_expression(settings)
    memberships = snapshot.scan_table(Table.MEMBERSHIPS)
    links = snapshot.scan_table(Table.LINKS).filter(link_key.is_in(keys))
    adopted_ids = memberships.filter(pl.col(ADOPTED_ID_COLUMN).is_in(keys)).select(
        "signature", type=pl.lit(ADOPTED_ID_COLUMN, pl.Categorical), key=ADOPTED_ID_COLUMN
    )
    occurrences = pl.concat(
        [links.select("type", link_key, "signature", "refusal").collect(), adopted_ids.collect()],
        how="diagonal",
    )
    owners = memberships.filter(is_in_series("signature", occurrences["signature"]))

    is_high_cardinality = pl.col("refusal").eq_missing(RefusalReason.SHARED_IDENTIFIER.value)
    is_other_profile = ~pl.col("profile_id").is_in(pl.Series(profile_ids, dtype=pl.String).implode())
    is_other_profile = pl.col("profile_id").is_not_null() & is_other_profile
    usage = (
        occurrences.join(owners.select("signature", "profile_id").collect(), on="signature")
        .group_by("type", "key")
        .agg(
            is_shared=(is_other_profile | is_high_cardinality).any(),
            is_high_cardinality=is_high_cardinality.any(),
            other_signatures=pl.col("signature").filter(is_other_profile).unique(),
        )
    )
    return (
        identifiers.join(usage, on=["type", "key"], how="left")
        .with_columns(pl.col("is_shared", "is_high_cardinality").fill_null(False))
        .sort(pl.col("type").cast(pl.String), "value")
    )


def read_signatures(snapshot: Snapshot, signatures: pl.Series) -> pl.DataFrame:
    """Return the stored rows of `signatures`: the columns signature and source, and the raw attributes."""
    rows = snapshot.scan_table(Table.SIGNATURES).filter(is_in_series("signature", signatures))
    return rows.drop("component").collect()


def read_normalised_signatures(snapshot: Snapshot, signatures: pl.Series, settings: Settings) -> pl.DataFrame:
    """Return the result of `read_signatures` with normalised attributes."""
    raw = read_signatures(snapshot, signatures)
    return normalise_stored_signatures(raw.drop("signature"), settings).with_columns(raw["signature"])


def read_identifiers(snapshot: Snapshot, signatures: pl.Series, settings: Settings) -> pl.DataFrame:
    """Return the identifiers of `signatures`, with the columns signature, type, value and key."""
    return list_identifiers(read_normalised_signatures(snapshot, signatures, settings), settings)


def hash_record_keys(record_keys: pl.DataFrame, key: str, group: HashGroup = HashGroup.RECORD) -> Hashes:
    """Hash `record_keys`, which have the columns source and record_id, into `group`."""
    return _hash_groups(record_keys.select(group=_qualify_group(group, "source"), text="record_id"), key)


def hash_payloads(payloads: pl.DataFrame, key: str) -> Hashes:
    """Hash `payloads`, which have the columns source and payload."""
    return _hash_groups(
        payloads.select(group=_qualify_group(HashGroup.PAYLOAD, "source"), text="payload"), key
    )


def hash_own_identifiers(identifiers: pl.DataFrame, key: str) -> Hashes:
    """Hash `identifiers`, which have the columns type and value, into `HashGroup.OWN`."""
    return _hash_groups(identifiers.select(group=_qualify_group(HashGroup.OWN, "type"), text="value"), key)


def hash_refs(refs: Sequence[str], key: str) -> Hashes:
    return {HashGroup.REF.value: hash_values(pl.Series([ref.strip() for ref in refs]), key).to_list()}


def hash_identity(
    identifiers: pl.DataFrame, signatures: pl.DataFrame, snapshot: Snapshot, settings: Settings, key: str
) -> Hashes:
    """Hash `identifiers`, from `classify_identifiers`, and the names in normalised `signatures`."""
    variants = _list_identifier_variants(identifiers)
    own, shared = variants.filter(~pl.col("is_shared")), variants.filter("is_shared")
    names = signatures.select(GIVEN_NAME, FAMILY_NAME).drop_nulls("given").unique()
    name_variants = _list_name_variants(names)
    shared_with_names = _pair_shared_identifiers(shared, name_variants, snapshot, settings)
    # A source may have the surname in the given name's column.
    given_names = (
        pl.concat([name_variants.select("given"), names.select(given="family")]).drop_nulls().unique()
    )
    name_words = names.drop_nulls().with_columns(pl.col("family").str.extract(r"(\S+)$"))
    sorted_names = signatures.select(GIVEN_NAME, FAMILY_NAME, SORTED_NAME).drop_nulls().unique()
    with_sorted_names = pl.concat(
        rows.select("value", "sorted_name")
        for rows in (
            own.join(sorted_names, how="cross"),
            shared_with_names.join(sorted_names, on=["given", "family"]),
        )
    )

    def select_texts(rows: pl.DataFrame, group: HashGroup, text: pl.Expr) -> pl.DataFrame:
        return rows.select(text=text).with_columns(group=pl.lit(group.value)).select("group", "text")

    value, given, family = pl.col("value"), pl.col("given"), pl.col("family")
    frames = [
        shared.select(group=_qualify_group(HashGroup.SHARED, "type"), text=value),
        select_texts(own if names.height else own.clear(), HashGroup.NAMED, build_name_key(value)),
        select_texts(own.join(given_names, how="cross"), HashGroup.NAMED, build_name_key(value, given)),
        select_texts(shared_with_names, HashGroup.NAMED, build_name_key(value, given, family)),
        select_texts(with_sorted_names, HashGroup.NAMED, build_name_key(value, "", pl.col("sorted_name"))),
        select_texts(name_words, HashGroup.NAME_WORD, given),
        select_texts(name_words, HashGroup.NAME_WORD, family),
        select_texts(name_words, HashGroup.FULL_NAME, pl.format("{} {}", given, family)),
    ]
    return _hash_groups(pl.concat(frames), key) | hash_own_identifiers(own, key)


def _pair_shared_identifiers(
    shared: pl.DataFrame, name_variants: pl.DataFrame, snapshot: Snapshot, settings: Settings
) -> pl.DataFrame:
    """Return the combinations of a `shared` identifier and a name (given, family) that only the subject has.

    A name that another person with the value also has is omitted, because it would suppress that person too.
    """
    others = shared.select("value", signature="other_signatures").explode("signature").drop_nulls()
    used = pl.DataFrame(schema={"value": pl.String(), **NAME_COLUMNS})
    if others.height and name_variants.height:
        signatures = read_normalised_signatures(snapshot, others["signature"], settings)
        names = signatures.select("signature", GIVEN_NAME, FAMILY_NAME.fill_null(""))
        used = others.join(names, on="signature").select(used.columns)
    return (
        shared.join(name_variants, how="cross")
        .filter((pl.col("family") != "") | ~pl.col("is_high_cardinality"))
        .join(used, on=used.columns, how="anti")
        .join(used.with_columns(family=pl.lit("")), on=used.columns, how="anti")
    )


def _list_identifier_variants(identifiers: pl.DataFrame) -> pl.DataFrame:
    """Add rows for each value's key and for the digests of an email or phone, which a source may have."""
    contacts = identifiers.filter(pl.col("type").is_in(["email", "phone"]))
    digests = (
        contacts.with_columns(value=text.chash.sha2_256())  # type: ignore[attr-defined]
        for text in (pl.col("value"), pl.col("value").str.strip_prefix("+"))
    )
    return pl.concat([identifiers, identifiers.with_columns(value="key"), *digests]).unique(["type", "value"])


def _list_name_variants(names: pl.DataFrame) -> pl.DataFrame:
    """Pair each given name and nickname in `names` (given, family) with each surname and with none."""
    given_names = {
        variant for name in names["given"] for variant in (name, *load_name_variants().get(name, ()))
    }
    family_names = {"", *names["family"].drop_nulls()}
    pairs = [(given, family) for given in given_names for family in family_names]
    return pl.DataFrame(pairs, NAME_COLUMNS, orient="row")


def _qualify_group(group: HashGroup, column: str) -> pl.Expr:
    return pl.format(group.qualify("{}"), column)


def _hash_groups(rows: pl.DataFrame, key: str) -> Hashes:
    """Return the sorted hashes of the column text for each value of the column group."""
    hashed = rows.select("group", hash=hash_values(rows["text"], key)).drop_nulls()
    return dict(hashed.group_by("group").agg(pl.col("hash").unique().sort()).sort("group").iter_rows())
