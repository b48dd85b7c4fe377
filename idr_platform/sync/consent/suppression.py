"""Determines which withdrawals are in effect, and which profiles and addresses they suppress."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES, ConsentState
from idr_platform.core.normalise.emails import DIGEST_PATTERN, fold_emails
from idr_platform.core.normalise.id_formats import fold_ids
from idr_platform.settings import Settings
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

_WITHDRAWAL_KEY = [*RECORD_KEY_COLUMNS, "purpose", "time"]  # the rows of one withdrawal share these
_TYPE, _VALUE, _TIME = pl.col("type"), pl.col("value"), pl.col("time")


@dataclass(frozen=True)
class Suppression:
    """The profile ids and the addresses (columns type and value) that must not be sent."""

    profiles: pl.Series
    addresses: pl.DataFrame

    def is_profile_suppressed(self) -> pl.Expr:
        """Return whether the `profile_id` of each row is suppressed."""
        return pl.col("profile_id").is_in(self.profiles.implode())

    def is_address_suppressed(self, type_: str, values: pl.Expr) -> pl.Expr:
        """Return whether each of `values` is suppressed, as any variant of its mailbox or as a digest."""
        addresses = self.addresses.filter(type=type_)
        if addresses.is_empty():
            return pl.lit(False)
        suppressed_keys = addresses.select(build_match_key(pl.lit(type_), _VALUE)).to_series()
        variants = _list_key_variants(
            fold_emails(values) if type_ == "email" else values,
            values,
            has_digests=bool(suppressed_keys.str.contains(DIGEST_PATTERN).any()),
        )
        return pl.any_horizontal(key.is_in(suppressed_keys.implode()) for key in variants).fill_null(False)


def list_login_types(settings: Settings) -> list[str]:
    return [name for name, rule in settings.types.items() if rule.strength == "login"]


def compute_suppression(
    withdrawals: pl.DataFrame,
    grants: pl.LazyFrame,
    keyring: pl.LazyFrame,
    identifiers: pl.LazyFrame,
    *,
    login_types: Collection[str],
    now: datetime,
    keyless_sources: Collection[str] = (),
    redate_grants: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
) -> Suppression:
    """Apply the `withdrawals` of one purpose, except those that a later grant has lifted.

    `withdrawals` and `grants` have CONSENT_EVENT_COLUMNS; `grants` includes lapsed ones. `keyring` has
    source, record_id and profile_id, and `identifiers` has type, value and profile_id. `redate_grants`
    receives the grants that could lift a withdrawal, and returns them with `time` moved back to when the
    state last changed.

    Only a grant for an address lifts that address. A profile is lifted by a grant for the withdrawal's most
    specific identifiers (see `is_most_specific`). Lifting ignores profile membership, so a merge cannot cause
    it. An equal, missing or future time lifts nothing.
    """
    if withdrawals.is_empty():
        return Suppression(pl.Series(dtype=pl.String), withdrawals.select("type", "value"))
    withdrawals = withdrawals.with_columns(key=build_match_key(_TYPE, _VALUE))
    is_in_range = _TIME.is_between(withdrawals["time"].min() or now, now)
    is_keyless = pl.col("source").is_in(list(keyless_sources))

    candidates = _match_withdrawn_keys(grants.filter(is_in_range | is_keyless), withdrawals)
    candidates = _date_keyless_grants(candidates, withdrawals.lazy(), is_keyless)
    candidates = candidates.filter(is_in_range, state=ConsentState.GRANTED.value)
    if redate_grants:
        first_withdrawals = withdrawals.lazy().group_by("type", "key").agg(withdrawn_at=_TIME.min())
        later = candidates.join(first_withdrawals, on=["type", "key"]).filter(pl.col("withdrawn_at") < _TIME)
        candidates = redate_grants(later.collect()).lazy()
    latest_grants = candidates.filter(is_in_range).group_by("type", "key").agg(granted_at=_TIME.max())

    evaluated = (
        withdrawals.lazy()
        .with_columns(is_anchor=is_most_specific(login_types, _WITHDRAWAL_KEY))
        .join(latest_grants, on=["type", "key"], how="left")
        .with_columns(is_lifted=(pl.col("granted_at") > _TIME).fill_null(False))
        .collect()
    )
    effective = (
        evaluated.lazy()
        .filter("is_anchor")
        .filter(~pl.col("is_lifted").any().over(_WITHDRAWAL_KEY))
        .join(keyring.select(*RECORD_KEY_COLUMNS, "profile_id"), on=RECORD_KEY_COLUMNS, how="left")
        .collect()
    )
    profile_ids = effective["profile_id"]
    # A retracted or unpublished record has no profile, so every profile with its identifier is suppressed.
    unassigned = effective.filter(pl.col("profile_id").is_null()).select("type", "key")
    if not unassigned.is_empty():
        same_type = identifiers.filter(_TYPE.is_in(unassigned["type"].unique().implode()))
        matches = _match_withdrawn_keys(same_type, withdrawals).join(
            unassigned.lazy(), on=["type", "key"], how="semi"
        )
        profile_ids = pl.concat([profile_ids, matches.select("profile_id").collect().to_series()])
    addresses = evaluated.filter(_TYPE.is_in(ADDRESS_TYPES), ~pl.col("is_lifted")).select("type", "value")
    return Suppression(profile_ids.drop_nulls().unique(), addresses.unique())


def is_most_specific(login_types: Collection[str], group_columns: list[str]) -> pl.Expr:
    """Return whether a row's `type` ranks first in its group: login or email, then phone, then the rest."""
    rank = pl.when(_TYPE.is_in(["email", *login_types])).then(0).when(_TYPE == "phone").then(1).otherwise(2)
    return rank == rank.min().over(group_columns)


def build_match_key(type_: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Return the key by which consent events for one identifier are matched.

    Emails are folded even if linking does not fold them: one mailbox has one reader, and one hash at Google.
    """
    return pl.when(type_ == "email").then(fold_emails(value)).otherwise(fold_ids(value))


def hash_sha256(values: pl.Expr) -> pl.Expr:
    """Return the SHA-256 digest of each string, in lower-case hexadecimal."""
    import polars_hash  # noqa: F401  (registers `chash`)

    return values.chash.sha2_256()  # type: ignore[attr-defined]


def _match_withdrawn_keys(rows: pl.LazyFrame, withdrawals: pl.DataFrame) -> pl.LazyFrame:
    """Return `rows` (type, value) once for each variant, as `key`, that is in the `key` of `withdrawals`."""
    has_digests = bool(withdrawals["value"].str.contains(DIGEST_PATTERN).any())
    variants = _list_key_variants(build_match_key(_TYPE, _VALUE), _VALUE, has_digests)
    is_withdrawn = pl.col("key").is_in(withdrawals["key"].implode())
    return pl.concat(rows.with_columns(key=key).filter(is_withdrawn) for key in variants)


def _date_keyless_grants(
    grants: pl.LazyFrame, withdrawals: pl.LazyFrame, is_keyless: pl.Expr
) -> pl.LazyFrame:
    """Date the grant of a keyless source by its first for the address since that source's last withdrawal.

    Without a key, an edited row looks like a new record. Both frames have source, type, key and time.
    """
    address_key = ["source", "type", "key"]
    last_withdrawals = withdrawals.group_by(address_key).agg(last_withdrawn_at=_TIME.max())
    last_withdrawn_at = pl.col("last_withdrawn_at")
    later_grants = grants.join(last_withdrawals, on=address_key, how="left").filter(
        last_withdrawn_at.is_null() | (last_withdrawn_at < _TIME)
    )
    first_time = pl.when(~_TIME.has_nulls()).then(_TIME.min()).over(address_key)
    return later_grants.with_columns(time=pl.when(is_keyless).then(first_time).otherwise(_TIME))


def _list_key_variants(key: pl.Expr, value: pl.Expr, has_digests: bool) -> list[pl.Expr]:
    """Return every key under which a withdrawal may have named `value`."""
    if not has_digests:
        return [key]
    return [key, hash_sha256(key), hash_sha256(value), hash_sha256(value.str.strip_prefix("+"))]
