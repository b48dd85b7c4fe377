"""Generates the ground-truth attributes of synthetic people."""

from datetime import UTC, date, datetime

import numpy as np
import polars as pl

from idr_platform.demo.addresses import ADDRESS_COLUMNS, make_addresses
from idr_platform.demo.names import FEMALE_NAMES, MALE_NAMES, SURNAMES
from idr_platform.demo.seeded_random import Int64Array, SeededRandom, expand_counts

TODAY = datetime(2026, 12, 1, tzinfo=UTC)
SECONDS_PER_DAY = 86_400
# Each block of 20 people forms households of these sizes: a head, a partner, then adult children.
HOUSEHOLD_SIZES = np.array([1, 2, 1, 4, 1, 1, 2, 1, 3, 1, 2, 1])
_HOUSEHOLD_INDEX, _MEMBER_INDEX = expand_counts(HOUSEHOLD_SIZES)
# The reserved .example domain ensures that no mail can be delivered.
EMAIL_DOMAINS = [
    f"{start}{end}.example"
    for start in ("post", "swift", "blue", "sun", "city", "cloud", "home", "north")
    for end in ("mail", "box", "net", "link", "wire")
]


def make_people(ids: Int64Array, seed: int) -> pl.DataFrame:
    """Return one row per id in `ids`. A row depends only on its id and `seed`.

    Members of a household have consecutive ids. The columns are person, household, first_name, nickname,
    last_name, former_last_name, suffix, date_of_birth, ADDRESS_COLUMNS (also with the prefix `former_`),
    email, work_email, family_email, phone, landline, user_id and loyalty_id.
    """
    person_rng = SeededRandom(ids, str(seed))
    block, slot = np.divmod(ids, len(_MEMBER_INDEX))
    member_index = _MEMBER_INDEX[slot]
    # Attributes that a household shares are drawn with the id of its first member.
    head_rng = person_rng.with_ids(ids - member_index)
    household_rng = person_rng.with_ids(block * len(HOUSEHOLD_SIZES) + _HOUSEHOLD_INDEX[slot], "household")
    home = make_addresses(household_rng)
    return (
        pl.DataFrame({"person": ids, "household": household_rng.ids})
        .hstack(_make_identities(person_rng, head_rng, member_index))
        .hstack(home.select(ADDRESS_COLUMNS))
        .hstack(
            make_addresses(household_rng.with_ids(household_rng.ids, "former")).select(
                pl.col(ADDRESS_COLUMNS).name.prefix("former_")
            )
        )
        .with_columns(
            email=_make_emails(person_rng, pl.col("first_name"), pl.col("last_name")),
            work_email=pl.format(
                "{}.{}@firm{}.example",
                _to_ascii_letters(pl.col("first_name")),
                _to_ascii_letters(pl.col("last_name")),
                "person",
            ),
            family_email=pl.when(household_rng.draw_booleans("family mailbox", 0.15)).then(
                pl.format(
                    "{}.family{}@homestead.example", _to_ascii_letters(_draw_surnames(head_rng)), "household"
                )
            ),
            phone=_draw_phones(person_rng, "mobile", home["area"]),
            landline=pl.when(household_rng.draw_booleans("landline", 0.3)).then(
                _draw_phones(household_rng, "line", home["area"])
            ),
            user_id=pl.format("u{}", pl.col("person") + 100_001),
            loyalty_id=(pl.col("person") * 7 + 5_003).cast(pl.String).str.zfill(9),
        )
    )


def make_past_times(seconds: Int64Array) -> pl.Series:
    """Return the UTC datetimes that are `seconds` before TODAY."""
    return pl.Series((int(TODAY.timestamp()) - seconds) * 1_000_000).cast(pl.Datetime("us", "UTC"))


def _make_identities(
    person_rng: SeededRandom, head_rng: SeededRandom, member_index: Int64Array
) -> pl.DataFrame:
    """Return the columns first_name, nickname, last_name, former_last_name, suffix and date_of_birth."""
    head_is_man = head_rng.draw_booleans("man", 0.5)
    is_partner = pl.Series(member_index == 1)
    is_man = (head_is_man ^ person_rng.draw_booleans("other sex", 0.93)).zip_with(
        is_partner, person_rng.draw_booleans("man", 0.5)
    )
    has_children = np.isin(head_rng.ids % len(_MEMBER_INDEX), np.flatnonzero(_MEMBER_INDEX == 2) - 2)
    has_junior = head_is_man & pl.Series(has_children) & head_rng.draw_booleans("names his son", 0.15)
    is_junior = has_junior & pl.Series(member_index == 2)
    given = _draw_given_names(head_rng, head_is_man).zip_with(
        is_junior, _draw_given_names(person_rng, is_man)
    )
    # Relatives with the same given name would be indistinguishable, so the later one is redrawn.
    for earlier in range(1, int(HOUSEHOLD_SIZES.max())):
        relative = person_rng.with_ids(person_rng.ids - earlier)
        is_duplicate = (
            (given == _draw_given_names(relative, is_man)) & pl.Series(member_index >= earlier) & ~is_junior
        )
        given = _draw_given_names(person_rng.with_ids(person_rng.ids, "again"), is_man).zip_with(
            is_duplicate, given
        )
    keeps_surname = is_partner & person_rng.draw_booleans("keeps surname", 0.3)
    has_married = is_partner & ~keeps_surname & person_rng.draw_booleans("married lately", 0.2)
    names = given.str.split_exact("/", 1).struct.unnest()
    return pl.select(
        first_name=names["field_0"],
        nickname=names["field_1"],
        last_name=_draw_surnames(person_rng).zip_with(keeps_surname, _draw_surnames(head_rng)),
        former_last_name=pl.when(has_married).then(_draw_surnames(person_rng)),
        suffix=pl.when(is_junior)
        .then(pl.lit("Jr"))
        .when(has_junior & pl.Series(member_index == 0))
        .then(pl.lit("Sr")),
        date_of_birth=_draw_birth_dates(person_rng, head_rng, member_index, has_children),
    )


def _draw_birth_dates(
    person_rng: SeededRandom, head_rng: SeededRandom, member_index: Int64Array, has_children: np.ndarray
) -> pl.Series:
    year = 365
    head_age = head_rng.draw_integers("age", np.where(has_children, 52, 23) * year, 80 * year)
    is_twin = (member_index == 3) & head_rng.draw_booleans("twins", 0.12).to_numpy()
    younger_by = np.select(
        [member_index == 0, member_index == 1],
        [0, person_rng.draw_integers("gap", -4 * year, 4 * year)],
        person_rng.with_ids(person_rng.ids - is_twin).draw_integers("generation", 22 * year, 34 * year),
    )
    return pl.Series((TODAY.date() - date(1970, 1, 1)).days - head_age + younger_by).cast(pl.Date)


def _draw_given_names(rng: SeededRandom, is_man: pl.Series) -> pl.Series:
    return rng.draw_zipf("given", MALE_NAMES, offset=12).zip_with(
        is_man, rng.draw_zipf("given", FEMALE_NAMES, offset=25)
    )


def _draw_surnames(rng: SeededRandom) -> pl.Series:
    return rng.draw_zipf("surname", SURNAMES, offset=12)


def _to_ascii_letters(name: pl.Expr | pl.Series) -> pl.Expr:
    text = pl.lit(name) if isinstance(name, pl.Series) else name
    return text.str.normalize("NFD").str.to_lowercase().str.replace_all("[^a-z]", "")


def _make_emails(rng: SeededRandom, first_name: pl.Expr, last_name: pl.Expr) -> pl.Expr:
    """Build unique addresses: the number and the domain together encode the person's id."""
    first, last = _to_ascii_letters(first_name), _to_ascii_letters(last_name)
    style = pl.Series(rng.draw_weighted_indices("email style", [4, 3, 2, 1]))
    name = (
        pl.when(style == 0)
        .then(first + "." + last)
        .when(style == 1)
        .then(first.str.head(1) + last)
        .when(style == 2)
        .then(first + last.str.head(1))
        .otherwise(rng.draw_zipf("handle", ["sunny", "runner", "bookworm", "pixel", "trail", "mocha"]))
    )
    # Permute ids within each block, so that household members do not get similar numbers.
    block, offset = np.divmod(rng.ids, 4_000)
    number, provider = np.divmod(block * 4_000 + offset * 1_237 % 4_000, len(EMAIL_DOMAINS))
    return pl.format("{}{}@{}", name, pl.Series(number), pl.Series(EMAIL_DOMAINS).gather(provider))


def _draw_phones(rng: SeededRandom, key: str, area: pl.Series) -> pl.Series:
    """Draw ten-digit numbers. In a large population a few collide, as reassigned numbers do."""
    return area + pl.Series(rng.draw_integers(key, 2_000_000, 9_990_000)).cast(pl.String)
