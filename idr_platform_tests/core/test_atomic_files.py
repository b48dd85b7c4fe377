import stat

import pytest

from idr_platform.core.atomic_files import replace_atomically, write_atomically


@pytest.mark.parametrize(("content", "expected"), [("zoë", b"zo\xc3\xab"), (b"\xff", b"\xff")])
def test_write_atomically_replaces_file_with_private_mode(tmp_path, content, expected):
    path = tmp_path / "file"
    path.write_text("old")
    path.chmod(0o644)

    write_atomically(path, content)

    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_replace_atomically_keeps_old_content_on_error(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")

    with pytest.raises(ValueError, match="failed"), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise ValueError("failed")

    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_write_atomically_replaces_target_of_symbolic_link(tmp_path):
    link, target = tmp_path / "link", tmp_path / "target"
    link.symlink_to(target)

    write_atomically(link, "new")

    assert link.is_symlink() and target.read_text() == "new"


def test_write_atomically_deletes_only_orphans_of_its_path(tmp_path):
    for name in (".file[1].abc.tmp", ".other.abc.tmp"):
        (tmp_path / name).mkdir()

    write_atomically(tmp_path / "file[1]", "new", delete_orphans=True)

    assert {path.name for path in tmp_path.iterdir()} == {"file[1]", ".other.abc.tmp"}
