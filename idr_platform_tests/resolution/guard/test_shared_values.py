import hashlib

from idr_platform_tests.projects import ProjectDirectory

GIVEN_NAMES = ["Ada", "Benedict", "Cyril", "Dinah", "Edmund", "Flora", "Gustav"]


def create_and_run_project(path, header, rows, **sections):
    columns = {name: name for name in header.split(",")}
    text = f"id,{header}\n" + "".join(f"{number},{row}\n" for number, row in enumerate(rows))
    sources = {"crm": {"path": "crm.csv", "key": "id", "columns": columns}}
    project = ProjectDirectory(
        path, {"crm.csv": text}, {"sources": sources, "matching": {"enabled": False}} | sections
    )
    project.run_pipeline()
    return project


def test_shared_email_links_only_records_with_same_full_name(tmp_path):
    rows = [f"{given} Moss,office@moss.org" for given in GIVEN_NAMES] + [
        "Ada Moss,office@moss.org",
        ",office@moss.org",
    ]
    project = create_and_run_project(tmp_path, "full_name,email", rows)
    assert [profile for profile in project.read_profiles() if len(profile) > 1] == [["crm/0", "crm/7"]]
    assert project.read_table("refusals")["reason"].to_list() == ["shared_identifier"] * 9


def test_name_variants_count_as_one_person(tmp_path):
    names = [
        "Hannelore Voss",
        "Hanelore Voss",
        "Hannelore Vos",
        "H Voss",
        "Voss Hannelore",
        "Hannelore",
        "Hannelor Voss",
    ]
    assert (
        len(
            create_and_run_project(
                tmp_path, "full_name,email", [f"{name},hv@voss.org" for name in names]
            ).read_profiles()
        )
        == 1
    )


def test_staff_login_is_refused_and_customer_login_still_links(tmp_path):
    rows = [f"clerk,c{number}@moss.org" for number in range(21)] + ["u1,c0@moss.org"]
    profiles = create_and_run_project(tmp_path, "user_id,email", rows).read_profiles()
    assert len(profiles) == 21
    assert ["crm/0", "crm/21"] in profiles


def test_hashed_email_links_with_plaintext_email(tmp_path):
    rows = ["Ana@Brisco.org", hashlib.sha256(b"ana@brisco.org").hexdigest().upper()]
    project = create_and_run_project(tmp_path, "email", rows, identifiers={"email": {"hashed": "sha256"}})
    assert project.read_table("golden_record")["email"].to_list() == ["ana@brisco.org"]


def test_identifier_type_can_be_disabled_or_require_another_type(tmp_path):
    rows = ["+14158672214,7", "+14158672214,7", "+14158672214,8"]
    loyalty_disabled = {"loyalty_id": {"enabled": False}}
    assert (
        len(
            create_and_run_project(
                tmp_path / "a",
                "phone,loyalty_id",
                rows,
                identifiers=loyalty_disabled | {"phone": {"enabled": False}},
            ).read_profiles()
        )
        == 3
    )
    project = create_and_run_project(
        tmp_path / "b",
        "phone,loyalty_id",
        rows,
        identifiers=loyalty_disabled | {"phone": {"requires": ["loyalty_id"]}},
    )
    assert project.read_profiles() == [["crm/0", "crm/1"], ["crm/2"]]
