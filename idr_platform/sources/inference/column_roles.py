"""Assign each column of a sample its most likely role, from its name and its values."""

import polars as pl

from idr_platform.core.normalise.series import map_values
from idr_platform.settings.sources import CALLING_CODE_ROLE
from idr_platform.sources.calling_codes import get_calling_region
from idr_platform.sources.column_words import split_words
from idr_platform.sources.inference import value_patterns
from idr_platform.sources.inference.column_names import (
    MatchQuality,
    RoleMatch,
    is_third_party_column,
    match_column_name,
)
from idr_platform.sources.inference.vocabulary import ORGANISATION_COLUMNS, SECRETS

PERSON_NAMES = ("full_name", "first_name", "last_name")
SURNAMES_BESIDE_A_FIRST_NAME = {"nom", "name", "naam"}
FIRST_NAMES_BESIDE_A_SURNAME = {"nombre", "nome", "name", "naam", "navn", "namn"}
CALLING_CODE_WORDS = {"calling", "dial", "dialing", "dialling", "isd", "ddi", "landesvorwahl", "indicatif"}
PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "cell", "sms", "whatsapp"}
GOOGLE_CLIENT_ID = r"^(GA\d\.\d\.)?\d{5,}\.\d{10}$"


class ColumnRoles:
    """The candidate columns for each role, best first."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.matches = {column.name: match for column in frame if (match := _infer_role(column))}
        self._resolve_birth_day()
        self._resolve_name_columns()
        self._drop_employer_columns()

    def __getitem__(self, role: str) -> list[str]:
        names = [name for name, match in self.matches.items() if match.role == role]
        return sorted(names, key=lambda name: (not self.frame[name].count(), self.matches[name]))

    def get_columns(self, *roles: str) -> list[str]:
        return [name for role in roles for name in self[role]]

    def get_best_columns(self, *roles: str) -> list[str]:
        """Return the best column for `roles`, and any others that are filled only where it is blank."""
        selected: list[str] = []
        for name in self.get_columns(*roles):
            if all(
                value_patterns.are_mutually_exclusive(self.frame[name], self.frame[other])
                for other in selected
            ):
                selected.append(name)
        return selected

    def assign_role(self, name: str, role: str) -> None:
        old = self.matches.get(name, RoleMatch(MatchQuality.PARTIAL, 0, role))
        self.matches[name] = RoleMatch(old.quality, old.rank, role)

    def ignore_shipping_columns(self, *, always: bool) -> None:
        """Ignore the shipping address if another address exists, or `always` (an order may be a gift)."""
        shipped = [name for name, match in self.matches.items() if match.quality == MatchQuality.SHIPPING]
        if always or set(self.get_columns("address", "street", "postcode")) - set(shipped):
            for name in shipped:
                self.assign_role(name, "ignored")

    def _resolve_birth_day(self) -> None:
        """Treat a `birth_day` column as a day of the month, not a date, if it has only one or two digits."""
        for name in self["date_of_birth"]:
            if self["birth_month"] and value_patterns.measure_match_rate(self.frame[name], r"^\d\d?$") > 0.8:
                self.assign_role(name, "birth_day")

    def _resolve_name_columns(self) -> None:
        for name in self["name"]:
            word, column = "".join(split_words(name)), self.frame[name]
            is_one_word = value_patterns.measure_match_rate(column, r"\S\s+\S") < 0.5
            if (
                self["first_name"]
                and not self["last_name"]
                and word in SURNAMES_BESIDE_A_FIRST_NAME
                and is_one_word
            ):
                self.assign_role(name, "last_name")
            elif (
                self["last_name"]
                and not self["first_name"]
                and word in FIRST_NAMES_BESIDE_A_SURNAME
                and (is_one_word or word != "name")
            ):
                self.assign_role(name, "first_name")
            else:
                self.assign_role(
                    name, "organisation" if self._has_organisation_names(column) else "full_name"
                )
        if (
            self["first_name"]
            and not self["last_name"]
            and self.matches[self["first_name"][0]].quality == MatchQuality.PARTIAL
        ):
            following = self.frame.columns[self.frame.columns.index(self["first_name"][0]) + 1 :][:1]
            for name in following:
                is_free = name not in self.matches or name in self["first_name"]
                if (
                    is_free
                    and value_patterns.measure_match_rate(self.frame[name], r"^\p{L}[\p{L}' -]+$") > 0.8
                ):
                    self.assign_role(name, "last_name")

    def _has_organisation_names(self, column: pl.Series) -> bool:
        person_rate, organisation_rate = (
            value_patterns.measure_given_name_rate(column),
            value_patterns.measure_organisation_rate(column),
        )
        if self.get_columns("date_of_birth", "birth_year", "gender"):
            return False
        words = {word for name in self.frame.columns for word in split_words(name)}
        has_organisation_columns = bool(words & ORGANISATION_COLUMNS or self["number:company_number"])
        # Whatever their language, people's names in Latin letters are nearly all of two to four words.
        has_unusual_format = (
            value_patterns.measure_match_rate(column, r"^\p{Latin}+$|\d|(\S+ ){4}") > 0.3
            and column.n_unique() >= 8
        )
        is_unlike_people = person_rate < 0.15 and not any(
            value_patterns.has_personal_emails(self.frame[name]) for name in self["email"]
        )
        return organisation_rate > max(person_rate, 0.12) or (
            is_unlike_people
            and (has_unusual_format or (has_organisation_columns and organisation_rate > 0.02))
        )

    def _drop_employer_columns(self) -> None:
        """Remove the organisation role where it is the employer of the row's person."""
        name_masks = [self.frame[name].is_not_null() for name in self.get_columns(*PERSON_NAMES)]
        has_person = pl.select(
            pl.any_horizontal(*name_masks, pl.repeat(False, self.frame.height))
        ).to_series()
        is_mailing_list = not name_masks and any(
            value_patterns.has_personal_emails(self.frame[name]) for name in self["email"]
        )
        for name in self["organisation"]:
            is_person_row = has_person.filter(self.frame[name].is_not_null())
            is_employer = is_person_row.sum() > 0.2 * len(is_person_row) or (
                name_masks and is_person_row.is_empty()
            )
            is_directory = self.get_columns("address", "street") and "name" in split_words(name)
            if is_employer or (is_mailing_list and not is_directory):
                del self.matches[name]


def _is_calling_code_column(column: pl.Series) -> bool:
    words = set(split_words(column.name))
    is_named = words & CALLING_CODE_WORDS or (words & PHONE_WORDS and words & {"country", "prefix"})
    # A plain `country code` has calling codes only if its values are numbers.
    pattern = "." if is_named else r"^\+?\d{1,4}$" if words == {"country", "code"} else r"^\+\d{1,3}$"
    if is_third_party_column(column.name) or value_patterns.measure_match_rate(column, pattern) < 0.9:
        return False
    regions = map_values(value_patterns.sample_values(column), get_calling_region)
    return regions.count() >= 0.9 * len(regions) > 0


def _infer_role(column: pl.Series) -> RoleMatch | None:
    if _is_calling_code_column(column):
        return RoleMatch(MatchQuality.EXACT, 0, CALLING_CODE_ROLE)
    match = match_column_name(column.name)
    # An unrecognised column that is mostly blank probably describes a third party.
    is_own = not is_third_party_column(column.name) and (match or column.count() >= 0.25 * len(column))
    if (
        is_own
        and value_patterns.measure_match_rate(column, value_patterns.EMAIL) >= 0.8
        and not (match and match.role.endswith(("email", "_id", "_key")))
    ):
        return RoleMatch(MatchQuality.PARTIAL, 0, "email")
    if (
        match
        and match.role == "customer_id"
        and value_patterns.measure_match_rate(column, GOOGLE_CLIENT_ID) > 0.5
    ):
        return RoleMatch(match.quality, match.rank, "anonymous_id")
    if match:
        return match if value_patterns.is_plausible_role(match.role, column) else None
    role = (
        value_patterns.infer_role_from_values(column)
        if is_own and SECRETS.isdisjoint(split_words(column.name))
        else None
    )
    return RoleMatch(MatchQuality.PARTIAL, 100, role) if role else None
