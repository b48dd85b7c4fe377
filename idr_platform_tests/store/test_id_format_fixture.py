"""A format-1 store whose erasures, block, opt-out and ledger name ids in formats that are now folded."""

from zipfile import ZipFile

import polars as pl
import yaml

from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.fixture import FIXTURE_DIRECTORY

NEW_ROWS = """\
id,login,cookie,email,accepts,at
uuid,7C52CA9B-9EAB-4D04-80B3-40F10B0C54AB,,,,2026-02-01
salesforce,0035g00000AbCdEAAV,,,,2026-02-01
cookie,,GA1.1.1843920571.1772355600,,,2026-02-01
blocked-3,0035g00000ZzYyX,,noa@quist.org,,2026-02-01
ida,5B1C0D2E-22B7-4C19-9A55-0C8E7B6D4F21,,ida@moss.org,yes,2026-02-01
ida-lower,5b1c0d2e-22b7-4c19-9a55-0c8e7b6d4f21,,ida@birch.org,yes,2026-02-01
sent-lower,1d0e6f3a-22b7-4c19-9a55-0c8e7b6d4f21,,,,2026-02-01
"""


def test_folded_ids_keep_erasures_blocks_opt_outs_and_ledger_entries(tmp_path):
    with ZipFile(FIXTURE_DIRECTORY / "format-1-id-formats.zip") as archive:
        archive.extractall(tmp_path)
    shop = ProjectDirectory(tmp_path, {}, yaml.safe_load((tmp_path / "idr.yaml").read_text()))
    ids, ledger = shop.read_keyring(), shop.read_table("sync_ledger")

    shop.write_files({"crm/2.csv": NEW_ROWS}).run_pipeline()
    sync_output = shop.run_cli("sync").output

    assert shop.read_profiles() == [
        *([f"crm/blocked-{number}"] for number in (1, 2, 3)),
        ["crm/ida", "crm/ida-lower"],
        ["crm/sent", "crm/sent-lower"],
    ]
    assert ids.items() <= shop.read_keyring().items()
    assert pl.read_csv(tmp_path / "audiences/news.csv")["email"].to_list() == ["pia@lund.se"]
    assert "0 added, 0 removed" in sync_output
    assert ledger.height == 1 and shop.read_table("sync_ledger").equals(ledger)
