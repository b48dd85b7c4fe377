import pytest

from idr_platform.demo.directory import prepare_demo_directory
from idr_platform.errors import IdrError


def test_prepare_demo_directory_rejects_non_demo_directory(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(IdrError, match="not a demo directory"):
        prepare_demo_directory(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_prepare_demo_directory_deletes_store_and_keeps_added_files(tmp_path):
    prepare_demo_directory(tmp_path)
    (tmp_path / ".idr").mkdir()
    (tmp_path / "notes.txt").write_text("mine")
    prepare_demo_directory(tmp_path)
    assert not (tmp_path / ".idr").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_prepare_demo_directory_rejects_edited_demo_and_deletes_nothing(tmp_path):
    prepare_demo_directory(tmp_path)
    (tmp_path / ".idr").mkdir()
    (tmp_path / "idr.yaml").write_text("sources: {}")
    with pytest.raises(IdrError, match=r"idr\.yaml differs"):
        prepare_demo_directory(tmp_path)
    assert (tmp_path / ".idr").exists()
    assert (tmp_path / "idr.yaml").read_text() == "sources: {}"
