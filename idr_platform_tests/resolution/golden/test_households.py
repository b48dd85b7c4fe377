import re

import pytest

from idr_platform.core.schemas.households import Households
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,address,city,postcode,email,time\n"
COLUMNS = {name: name for name in HEADER.strip().split(",")[1:]}
SETTINGS = {"sources": {"crm": {"path": "crm", "key": "id", "columns": COLUMNS}}}
GIVEN_NAMES = ["Ana", "Boris", "Chloe", "Dmitri", "Elif", "Farid", "Greta", "Hugo", "Ingrid", "Jamal"]
SURNAMES = ["Okafor", "Lindqvist", "Tanaka", "Moreau", "Petrov", "Castillo"]


def build_csv(*people, start=0):
    """Return one row per distinct person, each given as (surname, street) or with a city and postcode too."""
    lines = []
    for number, (surname, street, *locality) in enumerate(people, start):
        city, postcode = locality or ("Portland", "97205")
        lines.append(
            f"{number},{GIVEN_NAMES[number]},{surname},{street},{city},{postcode},p{number}@mail.org,\n"
        )
    return HEADER + "".join(lines)


def list_households(project):
    ids = dict(Households.validate(project.read_table("households")).rows())
    members = {}
    for record, profile in sorted(project.read_keyring().items()):
        if profile in ids:
            members.setdefault(ids[profile], []).append(record.removeprefix("crm/"))
    return sorted("".join(records) for records in members.values())


def create_and_run_project(path, text):
    project = ProjectDirectory(path, {"crm/a.csv": text}, SETTINGS)
    project.run_pipeline()
    return project


def test_households_group_by_address_and_surname_without_merging_profiles(tmp_path):
    project = create_and_run_project(
        tmp_path,
        build_csv(
            ("Núñez", "418 Alder Street Apt 4"),
            ("NUNEZ", "418 alder st #4", "Portland", "97205-1234"),
            ("Nunez", "418 Alder St Unit 4", "Portland", ""),
            ("Nunez", "418 Alder St Apt 5"),
            ("Nunez", "418 Alder St Apt 4", "Salem", "97301"),
            ("Chen", "418 Alder St Apt 4"),
            ("", "418 Alder St Apt 4"),
            ("Nunez", ""),
            ("Reed", "Rose Cottage", "Exeter", "EX4 4PW"),
            ("Reed", "Rose Cottage", "Exeter", "ex44pw"),
        ),
    )

    assert list_households(project) == ["012", "3", "4", "5", "6", "89"]
    assert len(project.read_profiles()) == 10
    assert all(
        re.fullmatch("h_[0-9a-z]{10}", id_) for id_ in project.read_table("households")["household_id"]
    )


@pytest.mark.parametrize(
    ("streets", "expected"),
    [
        (["N/A", "Unknown Address", "123 Fake Street", "General Delivery", "12345"], []),
        (["Main Street"], ["0", "1"]),
    ],
)
def test_households_ignore_placeholder_and_unnumbered_addresses(tmp_path, streets, expected):
    project = create_and_run_project(
        tmp_path, build_csv(*(("Smith", street) for street in streets for _ in range(2)))
    )

    assert list_households(project) == expected


def test_households_in_large_building_require_unit(tmp_path):
    family = [("Smith", "1 Tower Rd")] * 2 + [("Smith", "1 Tower Rd Apt 9")] * 2
    project = create_and_run_project(tmp_path, build_csv(*family))
    assert list_households(project) == ["01", "23"]

    neighbours = [(surname, f"1 Tower Rd Apt {n}") for n, surname in enumerate(SURNAMES)]
    assert (
        project.write_files({"crm/b.csv": build_csv(*neighbours, start=4)}).run_pipeline().state.mode
        == "incremental"
    )
    incremental = project.read_table("households")
    project.run_pipeline(full=True)

    assert list_households(project) == ["0", "1", "23", "4", "5", "6", "7", "8", "9"]
    assert project.read_table("households").equals(incremental)


def test_household_id_is_stable_and_differs_between_stores(tmp_path):
    text = build_csv(("Smith", "12 Oak Ln"), ("Smith", "12 Oak Ln"))
    project, other = (
        create_and_run_project(tmp_path / "a", text),
        create_and_run_project(tmp_path / "b", text),
    )
    before = set(project.read_table("households")["household_id"])

    project.write_files({"crm/b.csv": build_csv(("Smith", "12 Oak Lane"), start=2)}).run_pipeline()

    assert list_households(project) == ["012"]
    assert set(project.read_table("households")["household_id"]) == before
    assert before.isdisjoint(other.read_table("households")["household_id"])


def test_households_follow_golden_address_after_move(tmp_path):
    moved = "2,Boris,Smith,7 Elm St,Salem,97301,p1@mail.org,2026-05-01\n"
    project = create_and_run_project(
        tmp_path, build_csv(("Smith", "12 Oak Ln"), ("Smith", "12 Oak Ln")) + moved
    )

    assert list_households(project) == ["0", "12"]


def test_households_table_is_empty_without_addresses(tmp_path):
    assert list_households(create_and_run_project(tmp_path, build_csv(("Smith", "")))) == []
