"""Whole runs with inferred settings. Rows with the same letter in their id are one person."""

from itertools import groupby

import pytest

from idr_platform.errors import IdrError
from idr_platform_tests.projects import ProjectDirectory

STORE_PHONE_ROWS = "".join(
    f"{letter}1,{name},,4023984580,\n"
    for letter, name in zip(
        "cdefghi",
        ["Ana Lopez", "Ben Okafor", "Carla Sorn", "Dan Moreau", "Elena Pryor", "Farid Quill", "Grace Rusk"],
        strict=True,
    )
)
CSV_BY_CASE = {
    "care_home": """id,first_name,last_name,address,phone
a1,Margaret,Ashby,4 Weir Lane,3128674410
b1,Margaret,Thorne,4 Weir Lane,3128674410
c1,John,Pryor,4 Weir Lane,3128674410
""",
    "changed_surname": """id,first_name,last_name,email,phone,dob,maiden_name
a1,Sarah,Ashby,sa@fernhill.org,3128674410,1984-07-09,
a2,Sarah,Thorne,st@larkspur.net,3128674410,1984-07-09,
b1,Emma,Pryor,ep@fernhill.org,3128674411,,Quill
b2,Emma,Quill,eq@larkspur.net,3128674411,,
c1,David,Rusk,dr@fernhill.org,3128674412,,
d1,David,Sorn,ds@larkspur.net,3128674412,,
""",
    "namesakes_on_a_store_phone": """id,name,email,phone,dob
a1,James Smith,jsmith71@fernhill.org,4023984580,1971-03-04
a2,James Smith,,4023984580,
b1,James Smith,jimbo@larkspur.net,4023984580,1982-11-23
"""
    + STORE_PHONE_ROWS,
    "middle_names_titles_and_scripts": """id,name,phone
a1,Maria Elena Garcia,3128674410
b1,Maria Isabel Garcia,3128674410
c1,Mr J Haldane,3128674411
d1,Mrs J Haldane,3128674411
e1,Walter Okafor,3128674412
f1,陈秀英,3128674412
g1,Ольга Ветрова,3128674413
g2,Olga Vetrova,3128674413
""",
    "unknown_name_order": """id,name,email
a1,Okonkwo Chidi,home@okonkwo.org
b1,Okonkwo Ngozi,home@okonkwo.org
c1,Sarah Brandvold,sarah@fernhill.org
c2,Sarah Pell,sarah@fernhill.org
""",
    "previous_name_and_address": """id,first_name,last_name,former_surname,address,zip,prev_address,prev_zip
a1,Oona,Brandvold,Pell,9 Birch Rd,97301,418 Quarry Ln,60607
a2,Oona,Pell,,418 Quarry Ln,60607,,
b1,Cal,Whitlow,,77 Dock St,94107,,
""",
    "short_forms_and_twins": """id,first_name,last_name,dob,address
a1,Beth,Hollins,1989-01-15,33 Tanner Row
a2,Bethany,Hollins,1989-01-15,33 Tanner Row
b1,Paul,Rusk,1970-02-23,12 Oak Street
c1,Pauline,Rusk,1970-02-23,12 Oak Street
""",
    "middle_name_and_its_initial": """id,name,phone
a1,Jose Luis Ortega,3128674410
a2,Jose L. Ortega,3128674410
b1,Jose Antonio Ortega,3128674410
""",
    "second_given_name_after_a_particle": """id,name,phone
a1,Maria del Carmen Soto,3128674410
a2,Maria Soto,3128674410
b1,María del Pilar Soto,3128674410
""",
    "name_in_both_orders": """id,name,phone,address
a1,Tanaka Hiroshi,3128674410,4 Weir Lane
a2,Hiroshi Tanaka,3128674410,4 Weir Lane
b1,Tanaka Yuko,3128674410,4 Weir Lane
""",
    "relatives_one_edit_apart": """id,name,phone
a1,Stanisław Kowalski,3128674410
b1,Stanisława Kowalska,3128674410
c1,Trần Thị Lan,3128674411
d1,Trần Thị Loan,3128674411
""",
    "wife_with_her_husbands_name": """id,name,phone,address,zip
a1,Mr John Aldous,3128674410,5 Oak St,02139
b1,Mrs John Aldous,3128674410,5 Oak St,02139
c1,Mr Peter Haldane,,7 Elm St,02140
d1,Mrs Peter Haldane,,7 Elm St,02140
""",
    "miscoded_gender": """id,name,gender,phone,email,dob
a1,Oona Pell,F,3128674410,,1984-07-19
a2,Oona Pell,M,3128674410,,1984-07-19
b1,Walter Rusk,M,,wr@fernhill.org,
b2,Walter Rusk,F,,wr@fernhill.org,
""",
    "organisations_on_one_phone": """id,company_name,phone,address
a1,Oakridge Dental Inc,3128674410,
b1,Quill Paper LLC,3128674410,
c1,Larkspur Bakery,3128674411,4 Weir Lane
d1,Fernhill Bakery,3128674411,918 Foundry Road
e1,Brightwater Tool Works Inc,3128674412,
e2,BTW Ltd,3128674412,
""",
    "trade_name_and_legal_name": """id,company_name,phone,address
a1,Golden Wok,3128674410,4 Weir Lane
a2,Haldane Holdings LLC,3128674410,4 Weir Lane
b1,Rose Bakery,3128674411,
b2,Pellerin Foods Inc,3128674411,
""",
    "companies_and_people_in_one_column": """id,name,phone,address
a1,Oakridge Dental Inc,3128674410,5 Pine Ct
b1,Tessa Marlow,3128674410,5 Pine Ct
c1,Quill Paper LLC,3128674411,70 Dock Rd
d1,Walter Okafor,3128674411,70 Dock Rd
""",
    "few_copies_of_a_placeholder": "id,name,address,zip\n"
    + "".join(f"{letter}1,Cliente Mostrador,3 Market St,05403\n" for letter in "abcdef")
    + "g1,Anita Cash,4 Weir Lane,97301\ng2,Anita Cash,4 Weir Lane,97301\n",
    "full_width_email": "id,email\na1,kenji@mori.jp\na2,\uff4benji\uff20mori\uff0ejp\nb1,yuko@mori.jp\n",
    "no_reply_address": "id,email\na1,no-reply-buyer@bazaar.it\nb1,no-reply-buyer@bazaar.it\n",
}
COLUMNS = {"full_name": "name", "date_of_birth": "dob", "email": "email"}


@pytest.mark.parametrize("case", CSV_BY_CASE)
def test_profiles_equal_the_people_in_the_case(tmp_path, case):
    directory = ProjectDirectory(tmp_path, {"crm.csv": CSV_BY_CASE[case]})
    directory.run_pipeline()

    record_keys = sorted(f"crm/{line.partition(',')[0]}" for line in CSV_BY_CASE[case].splitlines()[1:])
    assert directory.read_profiles() == [list(keys) for _, keys in groupby(record_keys, lambda key: key[:5])]


def test_organisation_and_employee_on_one_phone_stay_separate(tmp_path):
    files = {
        "accounts.csv": "id,company_name,phone\n1,Brightwater Tools Inc,3128674410\n",
        "contacts.csv": "id,first_name,last_name,phone\n1,Ana,Ruiz,3128674410\n",
    }
    directory = ProjectDirectory(tmp_path, files)
    directory.run_pipeline()

    assert directory.read_profiles() == [["accounts/1"], ["contacts/1"]]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("Haldane Judith|Pellerin Robert|Brisco Hannah|Okafor Walter", "family_first"),
        ("Judith Haldane|Robert Pellerin|Hannah Brisco|Walter Okafor", "given_first"),
        ("Haldane Judith|Pellerin Robert|Hannah Brisco|Walter Okafor", None),
    ],
)
def test_init_infers_the_name_order_of_a_column(tmp_path, names, expected):
    rows = "".join(f"{number},{name}\n" for number, name in enumerate(names.split("|")))
    directory = ProjectDirectory(tmp_path, {"crm.csv": f"id,full_name\n{rows}"})

    assert directory.project.settings.sources["crm"].name_order == expected


def build_project(path, rows, *, unique=False, **matching):
    source = {"path": "crm", "key": "id", "columns": COLUMNS, "unique": unique}
    files = {"crm/a.csv": f"id,name,dob,email\n{rows}"}
    return ProjectDirectory(path, files, {"sources": {"crm": source}, "matching": matching})


def test_always_rule_joins_two_clusters_incrementally_and_obeys_the_guards(tmp_path):
    rows = "1,Sarah Pell,1984-07-19,a@pell.net\n2,,,a@pell.net\n3,Judith Pell,1984-07-19,\n"
    directory = build_project(tmp_path, rows, always=[["family", "birth"]])
    directory.run_pipeline()
    directory.write_files(
        {"crm/b.csv": "id,name,dob,email\n4,SARAH PELL,1984-07-19,b@pell.net\n5,,,b@pell.net\n"}
    )
    directory.run_pipeline()

    assert directory.read_profiles() == [["crm/1", "crm/2", "crm/4", "crm/5"], ["crm/3"]]
    assert ("conflicting_person", "always_1") in directory.read_table("refusals")["reason", "type"].rows()
    assert "always_1" in directory.run_cli("why", "crm/1", "crm/4").output


def test_always_rule_with_an_unknown_key_is_an_error(tmp_path):
    directory = build_project(tmp_path, "1,Sarah Pell,,\n", always=[["surname"]])

    with pytest.raises(IdrError, match=r"matching\.always: 'surname' is not one of"):
        directory.run_pipeline()


def test_unique_source_refuses_deterministic_and_probabilistic_links(tmp_path):
    rows = "1,Sarah Pell,,a@pell.net\n2,Sarah Pell,,a@pell.net\n"
    rows += "3,Oona Rusk,1984-07-19,\n4,Oona Rusk,1984-07-19,\n"
    directory = build_project(tmp_path, rows, unique=True)
    directory.run_pipeline()

    assert directory.read_profiles() == [["crm/1"], ["crm/2"], ["crm/3"], ["crm/4"]]
    assert set(directory.read_table("refusals")["reason"]) == {"unique_source"}
    assert "`unique`" in directory.run_cli("why", "crm/3", "crm/4").output
