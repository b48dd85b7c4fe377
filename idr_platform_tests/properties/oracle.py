"""A naive implementation of docs/resolution.md that processes one record and one link at a time.

It shares only the comparison of two names or two dates, and the list of known names, with the product.
"""

from itertools import combinations, product

from idr_platform.core.normalise.agreement import compare_birth_keys, compare_names, count_years_between
from idr_platform.core.normalise.given_names import is_known_name
from idr_platform_tests.properties.generated_datasets import (
    CEILING,
    LIMIT,
    MAX_CONTACTS,
    MAX_PEOPLE,
    TYPES,
    get_record_key,
)

WEAK = ["anonymous_id", "device_id"]
PERSONAL = ["user_id", "loyalty_id", "email", "phone"]


def resolve_with_oracle(rows, unique_source=None):
    """Return the sorted record keys of each profile in one group of `rows`. Omit records with no profile."""
    records = [_parse_row(row) for row in rows]
    shared = {
        (name, record[name])
        for record in records
        for name in TYPES
        if _is_shared(records, name, record[name])
    }
    for record in records:
        record["join_keys"] = {
            name: join_key for name in TYPES if (join_key := _get_join_key(record, name, shared))
        }
        record["on_shared"] = any((name, record[name]) in shared for name in TYPES)
        has_strong = any(record[name] for name in TYPES if name not in WEAK)
        # Events that differ only in id and time, and have only a shared value, may be several people.
        is_named = record["is_named"] and (record["join_keys"] or not has_strong)
        record["is_anonymous"] = not (
            record["source"] == "crm" or is_named or set(record["join_keys"]) - set(WEAK)
        )
    for record, name in product(records, TYPES):
        if (name, record[name]) in shared:
            record[name] = None
    records.sort(key=lambda r: (r["is_anonymous"], r["time"] is None, r["time"], r["source"], r["id"]))
    for record in records:
        record["cluster"] = [record]
    for name in TYPES:
        _link_records(records, name, unique_source)
    cluster_by_key = {get_record_key(record): _find_cluster(record, records) for record in records}
    clusters = {id(cluster) for cluster in cluster_by_key.values() if cluster}
    return sorted(
        sorted(key for key, cluster in cluster_by_key.items() if id(cluster) == cluster_id)
        for cluster_id in clusters
    )


def _parse_row(row):
    family, _, suffix = (row["last_name"] or "").partition(" ")
    return row | {
        "email": None if row["email"] == "test@test.com" else row["email"],
        "name": (row["first_name"], family or None),
        "family": family,
        "suffix": suffix,
        "birth": (row["date_of_birth"] or "").replace("-", ""),
        "is_named": bool(row["first_name"] or row["date_of_birth"]),
    }


def _get_values(records, name):
    return {record[name] for record in records if record[name]}


def _is_shared(records, name, value):
    members = [record for record in records if value and record[name] == value]
    unidentified = [record for record in members if not record["user_id"] and not record["name"][0]]
    if (
        name == "user_id"
        and max(len(_get_values(members, "email")), len(_get_values(members, "phone"))) > MAX_CONTACTS
    ):
        return True
    contacts = _get_values(unidentified, "phone" if name == "email" else "email")
    return max(len(_get_values(members, "user_id")), _count_people(members), len(contacts)) > MAX_PEOPLE


def _count_people(records):
    people = []
    names = {record["name"] for record in records if record["name"][0]}
    for one in sorted(names, key=lambda name: (None in name, len(name[0]) < 2, str(name))):
        if all(compare_names(*one, *two) == "differ" or len({one[1], two[1]} - {None}) > 1 for two in people):
            people.append(one)
    return len(people)


def _get_join_key(record, name, shared):
    if (name, record[name]) not in shared:
        return record[name]
    return (record[name], record["name"]) if name not in WEAK and all(record["name"]) else None


def _link_records(records, name, unique_source):
    members, tried = {}, set()
    initial_clusters = [get_record_key(record["cluster"][0]) for record in records]
    for record, start in zip(records, initial_clusters, strict=True):
        join_key = record["join_keys"].get(name)
        if join_key is None or (start, join_key) in tried:
            continue
        tried.add((start, join_key))
        people_count = _count_people([other for other in records if other["join_keys"].get(name) == join_key])
        value_weight = -3 if isinstance(join_key, tuple) else 0 if people_count > 2 else 2
        for first_member in members.setdefault(join_key, []):
            if first_member["cluster"] is record["cluster"]:
                break
            clusters = first_member["cluster"], record["cluster"]
            are_distinct = all(unique_source in _get_values(cluster, "source") for cluster in clusters)
            if not are_distinct and _can_merge_clusters(*clusters, name, value_weight):
                joined = first_member["cluster"] + record["cluster"]
                for member in joined:
                    member["cluster"] = joined
                break
        else:
            members[join_key].append(record)


def _can_merge_clusters(left, right, via, value_weight):
    if len(_get_values(left + right, "user_id")) > 1:
        return False
    if via == "user_id":
        return True
    names = [{record["name"] for record in cluster if record["name"][0]} for cluster in (left, right)]
    has_equal_name = any(all(name) for name in names[0] & names[1])
    comparisons = {compare_names(*one, *two) for one, two in product(*names)}
    for name in PERSONAL[1:]:
        left_values, right_values = _get_values(left, name), _get_values(right, name)
        if (
            len(left_values | right_values) > max(LIMIT, len(left_values), len(right_values))
            and not has_equal_name
        ):
            return False
    if ("differ" in comparisons and not has_equal_name) or _are_disjoint(left, right, "suffix"):
        return False
    names_agree = "agree" in comparisons or names[0] & names[1]
    for one, two in product(_get_values(left, "birth"), _get_values(right, "birth")):
        is_far = compare_birth_keys(one, two) == "differ" and (
            not names_agree or count_years_between(one, two) >= 15
        )
        if is_far and _are_disjoint(left, right, "birth"):
            return False
    differences = _list_differences(left, right)
    is_personal_link = via not in ("phone", *WEAK) and value_weight >= 0
    if _has_attribute_conflict(left, right, differences, is_personal_link):
        return False
    if via in ("phone", *WEAK) and any(_are_disjoint(left, right, name) for name in PERSONAL):
        differences.append("identifiers")
    if differences and (via in ("phone", *WEAK) or value_weight < 0):
        weight = value_weight + sum(
            {"identifiers": -3, "middle_name": -7}.get(name, -4) for name in differences
        )
        weight += 6 * _have_common_value(left, right, "birth")
        if "agree" in comparisons:
            weight += 3 if any(map(is_known_name, _get_values(left + right, "first_name"))) else 5
            weight += 4 * _have_common_value(left, right, "family")  # every generated surname is rare
        if weight < 0:
            return False
    sizes = [len(_get_combinations(cluster)) for cluster in (left, right, left + right)]
    return sizes[2] <= max(CEILING, *sizes[:2])


def _list_differences(left, right):
    """Return the attributes that both clusters have, and for which no pair of values is compatible."""
    are_different = {
        "family": lambda one, two: one != two,
        "gender": lambda one, two: one != two,
        "middle_name": lambda one, two: one[0] != two[0],
        "birth": lambda one, two: compare_birth_keys(one, two) == "differ",
    }
    return [
        name
        for name, differ in are_different.items()
        if (pairs := list(product(_get_values(left, name), _get_values(right, name))))
        and all(differ(*pair) for pair in pairs)
    ]


def _has_attribute_conflict(left, right, differences, is_personal_link):
    common_given_names = _get_values(left, "first_name") & _get_values(right, "first_name")
    is_confirmed = is_personal_link or _have_common_value(left, right, "birth")
    if "gender" in differences and not (is_confirmed and common_given_names - {"r"}):
        return True
    has_full_middle_names = "middle_name" in differences and "e" not in _get_values(
        left + right, "middle_name"
    )
    return not _have_common_value(left, right, "birth") and (has_full_middle_names or len(differences) > 1)


def _have_common_value(left, right, name):
    return bool(_get_values(left, name) & _get_values(right, name))


def _are_disjoint(left, right, name):
    left_values, right_values = _get_values(left, name), _get_values(right, name)
    return left_values and right_values and not left_values & right_values


def _get_combinations(cluster):
    return {found for record in cluster if any(found := (*map(record.get, PERSONAL), *record["name"]))}


def _find_cluster(record, records):
    if not record["is_anonymous"]:
        return record["cluster"]
    if not record["join_keys"] or (
        record["on_shared"] and all(other["is_anonymous"] for other in record["cluster"])
    ):
        return None

    def list_identified_users(join_key):
        return [
            other
            for other in records
            if not other["is_anonymous"] and join_key[1] in other["join_keys"].values()
        ]

    def find_best_device(anonymous):
        return min(
            (
                join_key
                for join_key in enumerate(map(anonymous["join_keys"].get, WEAK))
                if list_identified_users(join_key)
            ),
            default=None,
        )

    own = set(record["join_keys"].values())
    neighbours = [
        other for other in records if other["is_anonymous"] and own & set(other["join_keys"].values())
    ]
    device = find_best_device(record) or min(filter(None, map(find_best_device, neighbours)), default=None)
    if not device or all(
        one["cluster"] is two["cluster"] for one, two in combinations(list_identified_users(device), 2)
    ):
        return record["cluster"]
    earlier = [
        user
        for user in list_identified_users(device)
        if user["time"] and record["time"] and user["time"] <= record["time"]
    ]
    return (earlier[-1] if earlier else list_identified_users(device)[0])["cluster"]
