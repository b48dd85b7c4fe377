import gc
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from idr_platform import IdrError, resolve_frames
from idr_platform_tests.projects import ProjectDirectory

CRM = pl.DataFrame(
    {
        "id": [1, 2, 3],
        "name": ["Ana Ruiz", "Ana Ruiz", "Ben Okafor"],
        "email": ["ana@fernhill.org", "ANA@fernhill.org", "ben@oakes.org"],
        "born": [date(1984, 7, 19), None, date(1990, 2, 1)],
    }
)
SIGNUPS = pl.DataFrame({"email": ["ben@oakes.org", "cy@mill.org", "ben@oakes.org"], "plan": ["a", "b", "a"]})


def test_resolve_frames_equals_run_on_files(tmp_path):
    resolved = resolve_frames({"crm": CRM, "signups": SIGNUPS.lazy()})
    files = ProjectDirectory(tmp_path, {"crm.csv": CRM.write_csv(), "signups.csv": SIGNUPS.write_csv()})
    files.run_pipeline()

    actual, expected = (
        rows.drop("profile_id") for rows in (resolved.golden_record, files.read_table("golden_record"))
    )
    assert actual.sort("email").equals(expected.sort("email")) and actual.height == 3
    assert resolved.sql("SELECT count(*) FROM keyring").item() == resolved.keyring.height == 6
    assert "crm: 3 rows" in resolved.report

    ana, ana_again, ben = resolved.with_profile_ids("crm")["profile_id"]
    first, other, repeat = resolved.with_profile_ids("signups")["profile_id"]
    assert ana == ana_again and ben == first == repeat and len({ana, ben, other, None}) == 4
    with pytest.raises(IdrError, match=r"Choose from: .*refusals"):
        resolved.table("refusal")

    store = resolved.project.root
    del resolved
    gc.collect()
    assert not store.exists()


def test_resolve_frames_applies_settings_and_gives_quarantined_row_no_profile():
    crm = CRM.with_columns(id=pl.Series([1, None, 3]), email=pl.lit("desk@fernhill.org"))
    resolved = resolve_frames({"crm": crm}, {"sources": {"crm": {"key": "id"}}, "guards": {"enabled": False}})
    ana, quarantined, ben = resolved.with_profile_ids("crm")["profile_id"]
    assert ana == ben is not None and quarantined is None
    assert resolved.table("quarantine")["reason"].to_list() == ["missing_key"]


def test_resolve_frames_keeps_ids_and_drops_removed_rows_in_same_directory(tmp_path):
    before = resolve_frames({"crm": CRM}, folder=tmp_path).keyring
    after = resolve_frames({"crm": CRM.slice(1).reverse()}, folder=tmp_path).keyring
    assert after.equals(before.slice(1))


def test_resolve_frames_rejects_directory_with_other_files(tmp_path):
    (tmp_path / "idr.yaml").write_text("sources: {}\n")
    with pytest.raises(IdrError, match="Pass another `folder`"):
        resolve_frames({"crm": CRM}, folder=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["sources: {}\n"]


@pytest.mark.parametrize(
    ("frames", "settings", "cause"),
    [
        (CRM, None, "by name"),
        ({"../crm": CRM}, None, "cannot name a source"),
        ({"crm": CRM.to_dicts()}, None, "not a polars, pandas or Arrow table"),
        ({"crm": pl.DataFrame({"x": [object()]})}, None, "Python objects in `x`"),
        ({"crm": CRM}, {"guards": {"celing": 3}}, "did you mean `ceiling`"),
        ({"crm": CRM}, {"sources": {"cmr": {"region": "GB"}}}, "no frame has this name"),
    ],
)
def test_resolve_frames_reports_invalid_input(frames, settings, cause):
    with pytest.raises(IdrError, match=cause):
        resolve_frames(frames, settings)


def test_resolve_frames_documented_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert names["resolved"].golden_record["first_name"].sort().to_list() == ["Ana", "Ben"]


def test_cli_import_does_not_load_polars():
    code = "import sys, idr_platform.cli.main; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


CUSTOMERS = {"id": [7, 8, 9], "email": ["ana@fernhill.org", "ANA@fernhill.org", None]}


def test_resolve_frames_accepts_an_arrow_table():
    resolved = resolve_frames({"crm": pa.table(CUSTOMERS)})

    assert resolved.with_profile_ids("crm")["profile_id"].n_unique() == 2


def test_resolve_frames_accepts_pandas_and_keeps_only_a_named_index():
    frame = pytest.importorskip("pandas").DataFrame(CUSTOMERS)

    resolved = resolve_frames({"indexed": frame.set_index("id"), "reordered": frame.iloc[[2, 0, 1]]})

    assert resolved.with_profile_ids("reordered").columns == ["id", "email", "profile_id"]
    assert resolved.keyring.filter(source="indexed")["record_id"].to_list() == ["7", "8", "9"]
    with pytest.raises(IdrError, match="`crm` could not be converted"):
        resolve_frames({"crm": frame.assign(phone=["x", 1, 2.5])})
