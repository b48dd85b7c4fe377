"""Matches stored or incoming rows against the keyed hashes of data subjects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import polars as pl
import polars_hash  # noqa: F401  (registers `chash`)

from idr_platform.core.columns import ADOPTED_ID_COLUMN, ID_PREFIX
from idr_platform.core.normalise.given_names import load_known_names
from idr_platform.core.normalise.names import NAME_ROLES, normalise_names_literally
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.resolution.guard.merge_rules import needs_corroboration
from idr_platform.resolution.link.observed import (
    LINK_COLUMNS,
    build_link_key_expression,
    iter_identifier_values,
)
from idr_platform.settings import Project, Settings
from idr_platform.settings.rules import list_person_types
from idr_platform.store.erasure_log import Erasure, Hashes, verify_erasure_key

# An initial distinguishes nobody, so it counts as no given name.
GIVEN_NAME = pl.col("given_key").str.extract(r"^(\S{2,})").alias("given")
FAMILY_NAME = pl.col("family_key").alias("family")
# The same for every order of a name's words, so that a change of `name_order` does not end a suppression.
SORTED_NAME = (
    pl.concat_str("given_key", "middle_key", "family_key", separator=" ", ignore_nulls=True)
    .str.split(" ")
    .list.sort()
    .list.join(" ")
    .alias("sorted_name")
)


class HashGroup(StrEnum):
    """The type of a hashed value. The values are persisted in the erasure log: never rename one."""

    # These are stored once per source or identifier type, as in `record:crm` and `own:email`.
    RECORD = "record"  # the subject's record ids
    EXCLUDED_RECORD = "excluded"  # retracted records that resemble the subject's, but were not selected
    PAYLOAD = "payload"  # candidate payloads that the operator selected
    OWN = "own"  # identifiers that no other profile held
    SHARED = "shared"  # identifiers that another profile also held

    # An identifier with a name, which distinguishes the subject from a household member.
    NAMED = "parsed_name"
    LITERALLY_NAMED = "named"  # the same with the keys of `normalise_names_literally`, in logs of 0.1.0
    NAME_WORD = "word"  # a given name or a surname
    FULL_NAME = "words"  # a given name with a surname
    REF = "ref"  # the REFs of the request, so that a repeated request is recognised

    def qualify(self, qualifier: str) -> str:
        """Return the stored name of this group for the source or identifier type `qualifier`."""
        return f"{self}:{qualifier}"


def hash_values(values: pl.Series, key: str) -> pl.Series:
    """Return the first 60 bits of the HMAC-SHA256 of each value."""
    hexadecimal = pl.lit(values.cast(pl.String)).chash.hmac_sha256(key=key)  # type: ignore[attr-defined]
    return pl.select(hexadecimal.str.head(15).str.to_integer(base=16)).to_series()


def build_name_key(value: pl.Expr, given: pl.Expr | str = "", family: pl.Expr | str = "") -> pl.Expr:
    """Build the input of a `HashGroup.NAMED` hash. Without names, it states that the subject had a name."""
    parts = (pl.lit(part) if isinstance(part, str) else part for part in (given, family))
    return pl.concat_str(value, *parts, separator="\x1f")


def list_identifiers(normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the identifiers of `normalised` signatures, with the columns signature, type, value and key.

    An adopted customer id counts as one more identifier type.
    """
    frames = [pl.DataFrame(schema=LINK_COLUMNS), *(rows for _, rows in iter_identifier_values(normalised))]
    if ADOPTED_ID_COLUMN in normalised.columns:
        adopted_type = pl.lit(ADOPTED_ID_COLUMN, pl.Categorical)
        frames.append(normalised.select("signature", type=adopted_type, value=ADOPTED_ID_COLUMN).drop_nulls())
    return pl.concat(frames).with_columns(build_link_key_expression(settings))


def create_empty_mask(row_count: int) -> pl.Series:
    """Return `row_count` false values."""
    return pl.repeat(False, row_count, eager=True).rechunk()


@dataclass(frozen=True)
class SuppressionMatcher:
    """The hashes of one or more data subjects. Each `match_*` method returns one boolean per input row."""

    key: str
    hashes: Mapping[str, pl.Series]  # by stored group name
    settings: Settings

    @classmethod
    def from_hashes(cls, key: str, hashes: Iterable[Hashes], settings: Settings) -> Self:
        return cls(key, {}, settings).add_hashes(hashes)

    @classmethod
    def from_erasures(cls, project: Project, erasures: list[Erasure]) -> Self:
        key = verify_erasure_key(project.directory, erasures)
        return cls.from_hashes(key, (erasure.hashes for erasure in erasures), project.settings)

    def add_hashes(self, additions: Iterable[Hashes]) -> Self:
        """Return a matcher that also contains `additions`."""
        groups: Hashes = {}
        for hashes in additions:
            for group, values in hashes.items():
                groups.setdefault(group, []).extend(values)
        merged = {
            group: pl.Series(values, dtype=pl.Int64).append(self.hashes.get(group, pl.Series(dtype=pl.Int64)))
            for group, values in groups.items()
        }
        return type(self)(self.key, {**self.hashes, **merged}, self.settings)

    def list_qualifiers(self, group: HashGroup) -> list[str]:
        """Return the sources or identifier types for which `group` has hashes."""
        prefix = group.qualify("")
        return [name.removeprefix(prefix) for name in self.hashes if name.startswith(prefix)]

    def match_values(self, values: pl.Series, *group_names: str) -> pl.Series:
        """Match `values` against the stored groups `group_names`."""
        hashes = [self.hashes[name] for name in group_names if name in self.hashes]
        if not hashes or values.is_empty():
            return create_empty_mask(len(values))
        return hash_values(values, self.key).is_in(pl.concat(hashes).implode()).fill_null(False)

    def match_qualified_values(
        self, qualifiers: pl.Series, values: pl.Series, *groups: HashGroup
    ) -> pl.Series:
        """Match each of `values` against `groups` for its own source or type, given in `qualifiers`."""
        mask = create_empty_mask(len(values))
        for qualifier in {qualifier for group in groups for qualifier in self.list_qualifiers(group)}:
            indices = (qualifiers == qualifier).arg_true()
            is_match = self.match_values(
                values.gather(indices), *(group.qualify(qualifier) for group in groups)
            )
            mask = mask.scatter(indices.filter(is_match), True)
        return mask

    def match_record_keys(self, rows: pl.DataFrame, prefix: str = "") -> pl.Series:
        """Match the columns source and record_id of `rows`, whose names start with `prefix`."""
        return self.match_qualified_values(
            rows[f"{prefix}source"], rows[f"{prefix}record_id"], HashGroup.RECORD
        )

    def match_excluded_records(self, rows: pl.DataFrame) -> pl.Series:
        """Match the columns source and record_id against the records that an erasure left in the store."""
        return self.match_qualified_values(rows["source"], rows["record_id"], HashGroup.EXCLUDED_RECORD)

    def match_records(self, records: pl.DataFrame, has_matching_signature: pl.Series) -> pl.Series:
        """Match `records` (source, record_id) by key or, unless they are excluded, by signature."""
        return self.match_record_keys(records) | (
            has_matching_signature & ~self.match_excluded_records(records)
        )

    def match_identifiers(self, rows: pl.DataFrame, *groups: HashGroup) -> pl.Series:
        """Match `rows`, which have the columns type, value and key, against `groups`."""
        mask = self.match_qualified_values(rows["type"], rows["value"], *groups)
        if (rows["key"] != rows["value"]).any():
            mask |= self.match_qualified_values(rows["type"], rows["key"], *groups)
        return mask

    def match_signatures(self, signatures: pl.DataFrame) -> pl.Series:
        """Match raw `signatures`, which have the column source and the unnormalised attribute columns."""
        mask = create_empty_mask(signatures.height)
        if signatures.is_empty():
            return mask
        identifier_columns = [
            name
            for name in signatures.columns
            if name.startswith(ID_PREFIX) or name in ("source", "country", ADOPTED_ID_COLUMN)
        ]
        identifiers = list_identifiers(
            normalise_stored_signatures(signatures.select(identifier_columns), self.settings), self.settings
        )
        is_hashed = self.match_identifiers(identifiers, HashGroup.OWN, HashGroup.SHARED)
        indices = identifiers["signature"].filter(is_hashed).unique()
        if indices.is_empty():
            return mask
        # Normalising names is slow, so it is done only for the few rows with a matching identifier.
        normalised = normalise_stored_signatures(signatures[indices], self.settings)
        selected = self._select_subject_signatures(normalised, HashGroup.NAMED, HashGroup.LITERALLY_NAMED)
        mask = mask.scatter(indices.gather(selected), True)
        name_roles = [name for name in NAME_ROLES if name in signatures.columns]
        if HashGroup.LITERALLY_NAMED in self.hashes and name_roles:
            literal_names = normalise_names_literally(signatures.select(name_roles)[indices].cast(pl.String))
            selected = self._select_subject_signatures(
                normalised.with_columns(literal_names), HashGroup.LITERALLY_NAMED, requires_name_hash=True
            )
            mask = mask.scatter(indices.gather(selected), True)
        return mask

    def _select_subject_signatures(
        self, normalised: pl.DataFrame, *name_groups: HashGroup, requires_name_hash: bool = False
    ) -> pl.Series:
        """Return the subject's signatures, without those of a household member or a phone's next owner.

        With `requires_name_hash`, an identifier counts only if `name_groups` has a name for it.
        """
        types = self.settings.types
        login_types = [ADOPTED_ID_COLUMN, *(name for name, rule in types.items() if rule.strength == "login")]
        transferable_types = [name for name in types if needs_corroboration(name, self.settings)]
        reliable_types = [ADOPTED_ID_COLUMN, *set(list_person_types(types)) - set(transferable_types)]
        rows = list_identifiers(normalised, self.settings)
        rows = rows.hstack(normalised.select(GIVEN_NAME, FAMILY_NAME, SORTED_NAME)[rows["signature"]])

        def match_name_keys(*names: pl.Expr | str) -> pl.Series:
            keys = rows.select(build_name_key(pl.col(name), *names).alias(name) for name in ("value", "key"))
            by_value, by_key = (self.match_values(column, *name_groups) for column in keys)
            return by_value | by_key

        rows = rows.with_columns(
            is_own=self.match_identifiers(rows, HashGroup.OWN),
            subject_had_name=match_name_keys(),
            same_given_name=match_name_keys(pl.col("given")),
            same_full_name=match_name_keys(pl.col("given"), pl.col("family").fill_null(""))
            | match_name_keys("", pl.col("sorted_name").replace("", None)),
        )
        if requires_name_hash:
            rows = rows.with_columns(is_own=pl.col("is_own") & pl.col("subject_had_name"))
        is_transferable = pl.col("type").is_in(transferable_types)
        # With an email, an unknown given name is more likely the subject's typo than a new household member.
        is_name_comparable = is_transferable | pl.col("given").is_in(list(load_known_names()))
        has_other_name = pl.col("subject_had_name") & pl.col("given").is_not_null() & is_name_comparable
        has_reliable_identifier = pl.col("type").is_in(reliable_types).any().over("signature")
        is_other_person = has_other_name | (is_transferable & has_reliable_identifier)
        is_assumed_subject = pl.col("type").is_in(login_types) | pl.col("same_given_name") | ~is_other_person
        return rows.filter(pl.col("same_full_name") | (pl.col("is_own") & is_assumed_subject))[
            "signature"
        ].unique()
