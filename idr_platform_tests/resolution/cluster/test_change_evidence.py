from idr_platform.core.schemas.operations import ProfileChanges, Runs
from idr_platform_tests.shop_project import HEADER, build_shared_device_csv, create_shop


def run_and_list_changes(shop):
    snapshot = shop.run_pipeline()
    Runs.validate(shop.read_table("runs"))
    changes = ProfileChanges.validate(shop.read_table("profile_changes")).filter(snapshot=snapshot.number)
    return changes.select("change", "evidence", "type", "record_id").rows()


def test_merge_evidence_has_record_and_identifier_type(tmp_path):
    shop = create_shop(tmp_path, 1).write_files({"web/guest.csv": HEADER + "g,,ana@larkspur.net,\n"})
    assert {change[:2] for change in run_and_list_changes(shop)} == {("created", "new_record")}

    shop.write_files({"web/login.csv": HEADER + "a,,ana@larkspur.net,\nlogin,u0,ana@larkspur.net,\n"})
    [(change, evidence, type_, record)] = run_and_list_changes(shop)
    assert (change, evidence, record) == ("merged", "observed", "login") and type_ in ("email", "user_id")


def test_split_evidence_is_refusal_reason(tmp_path):
    shop = create_shop(tmp_path, 1).write_files(
        {"web/guest.csv": HEADER + "g,,,till-4\nh,u0,,till-4\ni,,ana@larkspur.net,till-4\n"}
    )
    shop.run_pipeline("guards.uncorroborated=false")
    assert [change[:3] for change in run_and_list_changes(shop)] == [("split", "uncorroborated", "device_id")]


def test_split_evidence_is_shared_identifier_when_device_exceeds_limit(tmp_path):
    shop = create_shop(tmp_path, 0, guards={"uncorroborated": False})
    shop.write_files({"web/guest.csv": HEADER + "h,u0,,till-4\ni,,ana@larkspur.net,till-4\n"}).run_pipeline()
    shop.write_files({"web/till.csv": build_shared_device_csv(range(1, 9))})
    assert ("split", "shared_identifier", "device_id") in [
        change[:3] for change in run_and_list_changes(shop)
    ]


def test_merge_evidence_is_decision_after_manual_merge(tmp_path):
    shop = create_shop(tmp_path, 2)
    shop.run_pipeline()
    shop.run_cli("merge", "web/v0", "web/v1")
    assert [change[:2] for change in run_and_list_changes(shop)] == [("merged", "decision")]
