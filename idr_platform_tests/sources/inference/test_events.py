import json

import pytest

from idr_platform_tests.projects import ProjectDirectory


@pytest.mark.parametrize("id_type", ["ga_client_id", "amplitude_device_id"])
def test_analytics_id_that_outlives_a_logout_does_not_claim_the_next_visitor(tmp_path, id_type):
    context = {"externalIds": [{"id": "184392.1772355600", "type": id_type, "collection": "users"}]}
    events = [
        {"type": "page", "messageId": f"m{index}", "anonymousId": cookie, "userId": user, "context": context}
        | {"timestamp": f"2026-03-01T09:0{index}:00Z"}
        for index, (cookie, user) in enumerate(
            [("a1f0", "u1"), ("a1f0", None), ("b2e4", None), ("b2e4", "u2")]
        )
    ]
    directory = ProjectDirectory(
        tmp_path, {"web.jsonl": "".join(json.dumps(event) + "\n" for event in events)}
    )
    directory.run_pipeline()
    assert directory.read_profiles() == [["web/m0", "web/m1"], ["web/m2", "web/m3"]]
