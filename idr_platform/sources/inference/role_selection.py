"""Select the columns to map among the candidates for each role."""

from itertools import islice, product

from idr_platform.settings.sources import CALLING_CODE_ROLE, PERSON_ROLES, RECORD_ROLES
from idr_platform.sources.column_words import split_words, to_snake_case
from idr_platform.sources.inference import value_patterns
from idr_platform.sources.inference.column_names import MatchQuality, is_third_party_column
from idr_platform.sources.inference.column_roles import ColumnRoles
from idr_platform.sources.inference.vocabulary import FREE_TEXT, PHRASES, SECRETS

MAX_FIELDS = 20
MAX_CONTACTS = 6  # columns of one identifier type
RESERVED = {
    *PERSON_ROLES,
    *RECORD_ROLES,
    "profile_id",
    "record_id",
    "source",
    "email",
    "phone",
    "records",
    "revenue",
}

type Roles = dict[str, list[str]]


def select_identifier_columns(column_roles: ColumnRoles, key: list[str], *, is_event: bool) -> Roles:
    # A customer id that is the row's key is local to its source. On an order, it refers to an account.
    customer = [name for name in column_roles.get_best_columns("customer_id") if name not in key]
    logins = (
        column_roles.get_best_columns("user_id")
        or customer
        or (column_roles.get_best_columns("username") if is_event else [])
    )
    return {
        "user_id": logins,
        "customer_id": [] if logins == customer else customer,
        "order_id": column_roles.get_best_columns("order_id"),
        "loyalty_id": column_roles.get_best_columns("loyalty_id"),
        "email": column_roles["email"][:MAX_CONTACTS],
        **_select_phone_columns(column_roles, is_event=is_event),
        "anonymous_id": column_roles["anonymous_id"][:MAX_CONTACTS]
        or column_roles.get_best_columns("session_id"),
        "device_id": column_roles["device_id"][:MAX_CONTACTS],
    }


def _select_phone_columns(column_roles: ColumnRoles, *, is_event: bool) -> Roles:
    """Return the roles phone and calling_code. Each code pairs with the phone that is named most like it."""
    # On a call or an order, the business is the seller.
    phones = [name for name in column_roles["phone"] if not (is_event and "business" in split_words(name))]
    phones, indexes = (
        phones[:MAX_CONTACTS],
        {name: index for index, name in enumerate(column_roles.frame.columns)},
    )

    def rank_pair(pair: tuple[str, str]) -> tuple[int, float]:
        code, phone = pair
        shared_words = set(split_words(code)) & set(split_words(phone))
        return -len(shared_words), abs(indexes[phone] - indexes[code] - 0.5)

    phone_by_code: dict[str, str] = {}
    for code, phone in sorted(product(column_roles[CALLING_CODE_ROLE], phones), key=rank_pair):
        if phone not in phone_by_code.values():
            phone_by_code.setdefault(code, phone)
    return {
        "phone": list(dict.fromkeys([*phone_by_code.values(), *phones])),
        CALLING_CODE_ROLE: list(phone_by_code),
    }


def select_person_columns(column_roles: ColumnRoles) -> Roles:
    roles = {role: column_roles.get_best_columns(role) for role in PERSON_ROLES}
    roles["last_name"] += column_roles["second_surname"][:1]
    parts = [column_roles[part][:1] for part in ("birth_year", "birth_month", "birth_day")]
    if all(parts) and not roles["date_of_birth"]:
        roles["date_of_birth"] = [name for (name,) in parts]
    street = (
        column_roles.get_best_columns("street", "address")
        if column_roles["house_number"]
        else column_roles.get_best_columns("address", "street")
    )
    is_numbered = (
        street and value_patterns.measure_match_rate(column_roles.frame[street[0]], r"^\d+\w?\s") > 0.5
    )
    number = column_roles["house_number"][:1] if street and not is_numbered else []
    roles["address"] = [*number, *street, *(column_roles["street_type"][:1] if number else [])]
    return roles


def select_record_columns(column_roles: ColumnRoles, *, is_event: bool) -> Roles:
    event_time_columns = [
        name
        for name in column_roles.get_best_columns("time")
        if column_roles.matches[name].quality < MatchQuality.PARTIAL
    ]
    if not is_event:
        # A customer's total spend is a field: as an amount, it would count their orders twice.
        return {
            "time": column_roles.get_best_columns("updated") or event_time_columns,
            "created": column_roles.get_best_columns("created"),
        }
    roles = {
        role: column_roles.get_best_columns(role)
        for role in ("event", "amount", "refund", "currency", "ip", "user_agent")
    }
    return {
        "time": event_time_columns
        or column_roles.get_best_columns("created")
        or column_roles.get_best_columns("time", "updated"),
        **roles,
    }


def select_number_columns(column_roles: ColumnRoles) -> Roles:
    return {
        role.removeprefix("number:"): column_roles.get_best_columns(role)
        for role in PHRASES
        if role.startswith("number:")
    }


def select_field_columns(column_roles: ColumnRoles, used: set[str]) -> dict[str, str]:
    """Return the `fields` setting: the most complete descriptive columns that are not in `used`."""
    frame = column_roles.frame
    unused = [name for name in frame.columns if name not in used]
    by_fill_rate = sorted(unused, key=lambda name: frame[name].null_count())
    selected = set(islice((name for name in by_fill_rate if _is_descriptive(name, column_roles)), MAX_FIELDS))
    fields: dict[str, str] = {}
    for name in unused:
        field = to_snake_case(name)
        if name in selected:
            fields.setdefault(f"own_{field}" if field in RESERVED else field, name)
    return fields


def _is_descriptive(name: str, column_roles: ColumnRoles) -> bool:
    column, words = column_roles.frame[name], set(split_words(name))
    role_match = column_roles.matches.get(name)
    if role_match and role_match.role not in ("amount", "birth_year", "organisation", "username", "event"):
        return False
    is_contact = value_patterns.measure_match_rate(
        column, f"{value_patterns.EMAIL}|{value_patterns.PHONE}"
    ) > 0.5 or (is_third_party_column(name) and words & {"shipping", "ship", "recipient"})
    is_constant = column.count() > 50 and not column.has_nulls() and column.n_unique() == 1
    is_unnamed = words & {"column", "unnamed", "index"}
    is_generated = (
        value_patterns.measure_match_rate(
            column,
            rf"^[\[{{]|{value_patterns.DIGEST}|^(\d+\.){{3}}\d+$|{value_patterns.ROLE_PATTERNS['time']}",
        )
        > 0.5
    )
    return bool(column.count()) and not (
        words & (SECRETS | FREE_TEXT) or is_contact or is_constant or is_unnamed or is_generated
    )
