"""An erasure keeps suppressing its subject when the way that a name is parsed changes."""

from zipfile import ZipFile

import polars as pl
import yaml

from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.fixture import FIXTURE_DIRECTORY


def test_released_erasures_opt_outs_and_ids_survive_the_current_name_parser(tmp_path):
    with ZipFile(FIXTURE_DIRECTORY / "format-1-erased-names.zip") as archive:
        archive.extractall(tmp_path)
    directory = ProjectDirectory(tmp_path, {}, yaml.safe_load((tmp_path / "idr.yaml").read_text()))
    # Under new record ids, only the identifier and the name can match an erased row.
    erased = pl.read_csv(tmp_path / "crm/a.csv", infer_schema=False).filter(pl.col("id").str.starts_with("e"))
    erased.with_columns(id="new-" + pl.col("id")).write_csv(tmp_path / "crm/b.csv")
    directory.write_files({"crm/c.csv": "id,name,phone,email,news\nn1,Judith Pell,+13128674401,,\n"})

    directory.run_pipeline()

    keyring = directory.read_keyring()
    released_keyring = {f"crm/{key}": id_ for _, key, id_ in pl.read_csv(tmp_path / "keyring.csv").rows()}
    assert erased.height == 12
    assert keyring == released_keyring | {"crm/n1": keyring["crm/n1"]}
    directory.config.write_text(directory.config.read_text() + "audiences: {news: {}}\n")
    directory.run_cli("sync")
    audience = (tmp_path / "audiences/news.csv").read_text()
    assert "cal@whitlow.us" in audience
    assert "ana@brisco.org" not in audience


def test_erasure_spares_a_brother_and_survives_a_change_of_name_order(tmp_path):
    source = {"path": "crm", "key": "id", "columns": {"full_name": "name", "phone": "phone"}}
    subjects = "{0}1,Ветров Игорь Олегович,3128674401\n{0}2,Halasz Janos Peter,3128674402\n"
    files = {"crm/a.csv": "id,name,phone\n" + subjects.format("a")}
    directory = ProjectDirectory(tmp_path, files, {"sources": {"crm": source}})
    directory.run_pipeline()
    directory.run_cli("erase", "crm/a1")
    directory.run_cli("erase", "crm/a2")

    brother = "b3,Ветров Павел Олегович,3128674401\n"
    directory.write_files({"crm/b.csv": "id,name,phone\n" + subjects.format("b") + brother})
    directory.config.write_text(yaml.safe_dump({"sources": {"crm": source | {"name_order": "family_first"}}}))
    directory.run_pipeline()

    assert directory.read_profiles() == [["crm/b3"]]
