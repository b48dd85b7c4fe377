"""Match a column's name to a role."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache
from itertools import combinations

from idr_platform.settings.sources import PREVIOUS_ROLES
from idr_platform.sources.column_words import split_words
from idr_platform.sources.inference.vocabulary import (
    CURRENCIES,
    DESCRIPTIONS,
    FILLERS,
    OTHER_PARTIES,
    PHRASES,
    PREVIOUS,
    QUALIFIERS,
    SHIPPING,
)

MAX_WORDS = 8
# These roles also match inside a longer name, such as `postcode_fake`.
DISTINCTIVE_ROLES = {
    "first_name",
    "last_name",
    "middle_name",
    "date_of_birth",
    "postcode",
    "city",
    "email",
    "phone",
    "gender",
}
CONTAINER_WORDS = {"properties", "data", "attributes", "fields"}
ADDRESS_ROLES = {"address", "address2", "city", "state", "postcode", "country"}


class MatchQuality(IntEnum):
    """How a column name matches a role, from best to worst."""

    EXACT = auto()
    QUALIFIED = auto()  # after dropping qualifiers such as `primary`
    PARTIAL = auto()  # part of the name matches, or only the values do
    SHIPPING = auto()  # a part of a shipping address


@dataclass(frozen=True, order=True)
class RoleMatch:
    """The role of a column name. Among matches for one role, the lowest sorts best."""

    quality: MatchQuality
    rank: int
    role: str


@cache
def match_column_name(column_name: str) -> RoleMatch | None:
    words = [word for word in split_words(column_name.replace("£", "")) if word not in FILLERS | CURRENCIES]
    if len(words) > MAX_WORDS:
        return None
    if SHIPPING.intersection(words):
        # A shipping name or phone may be a gift recipient's. A shipping address has the lowest priority.
        match = _match_words([word for word in words if word not in SHIPPING and word != "to"])
        return (
            RoleMatch(MatchQuality.SHIPPING, match.rank, match.role)
            if match and match.role in ADDRESS_ROLES
            else None
        )
    return _match_words(words) or _match_previous_value(words) or _match_partial_phrase(words)


def is_known_column_name(cell: str) -> bool:
    match = None if "@" in cell or cell.isdigit() else match_column_name(cell)
    return match is not None and match.quality < MatchQuality.PARTIAL


def is_third_party_column(column_name: str) -> bool:
    return not (OTHER_PARTIES | SHIPPING).isdisjoint(split_words(column_name))


def _match_words(words: list[str]) -> RoleMatch | None:
    """Return the match after dropping the fewest qualifiers, leading ones first, or None."""
    droppable = [index for index, word in enumerate(words) if word in QUALIFIERS]
    for count in range(len(droppable) + 1):
        for dropped in combinations(droppable, count):
            kept = [word for index, word in enumerate(words) if index not in dropped]
            match = _find_phrase(kept)
            # `address id` is not the row's id, nor `customer value` its amount.
            is_narrowed = any(words[index] not in CONTAINER_WORDS for index in dropped)
            if match and not (is_narrowed and match[1] in ("row_key", "amount", "event")):
                return RoleMatch(MatchQuality.QUALIFIED if count else MatchQuality.EXACT, *match)
    return None


def _match_previous_value(words: list[str]) -> RoleMatch | None:
    """Match a name such as `former_surname` or `prev_zip` to a `previous_` role."""
    remaining = [word for word in words if word not in PREVIOUS]
    match = _match_words(remaining) if len(remaining) < len(words) else None
    if match is None:
        return None
    role = "previous_" + {"name": "full_name", "street": "address"}.get(match.role, match.role)
    return RoleMatch(match.quality, match.rank, role) if role in PREVIOUS_ROLES else None


def _match_partial_phrase(words: list[str]) -> RoleMatch | None:
    for size in (3, 2, 1):
        for start in range(len(words) - size + 1):
            phrase, rest = words[start : start + size], words[:start] + words[start + size :]
            match = _find_phrase(phrase)
            is_distinctive = len("".join(phrase)) > 2 and phrase not in (
                ["first"],
                ["last"],
                ["given"],
                ["middle"],
                ["mail"],
            )
            if (
                match
                and match[1] in DISTINCTIVE_ROLES
                and is_distinctive
                and (OTHER_PARTIES | DESCRIPTIONS).isdisjoint(rest)
            ):
                return RoleMatch(MatchQuality.PARTIAL, *match)
    return None


def _find_phrase(words: list[str]) -> tuple[int, str] | None:
    return _build_phrase_index().get("".join(words)) or _build_phrase_index().get(" ".join(sorted(words)))


@cache
def _build_phrase_index() -> dict[str, tuple[int, str]]:
    """Index each phrase's rank and role by its joined words (`firstname`) and its sorted words."""
    index: dict[str, tuple[int, str]] = {}
    for role, phrases in PHRASES.items():
        for rank, phrase in enumerate(phrases.split(", ")):
            words = [word for word in split_words(phrase) if word not in FILLERS]
            for lookup_key in ("".join(words), " ".join(sorted(words))):
                index.setdefault(lookup_key, (rank, role))
    return index
