"""Deletes, truncates and corrupts each file of a store in turn, and runs the commands on the result.

A command must either give the same result as on the intact store, or refuse with a message that names the
file and the remedy. A refusal must not delete or change any file. A restore must then repair the store.
"""

import os
import re
import shutil
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform.operations.retention import apply_retention
from idr_platform.store.integrity import find_store_damage
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,email,phone,newsletter\n"
CRM = """\
1,Alma,Reyes,alma@fernhill.org,(415) 867-2214,yes
2,Alma,Reyes,reyes@brook.net,(415) 867-2214,yes
3,Ivo,Lind,ivo@lind.org,,yes
4,Edda,Thorsby,edda@thorsby.org,,yes
5,Gus,Hale,gus@hale.org,,yes
"""
SETTINGS = {
    "sources": {
        "crm": {
            "path": "crm",
            "key": "id",
            "columns": {name: name for name in ("first_name", "last_name", "email", "phone")},
            "consent": {"email": "newsletter"},
        }
    },
    "audiences": {"news": {"purpose": "email"}},
    "retention": {"quarantine_days": 30},
}
READ_COMMANDS = [
    ("show", "crm/1"),
    ("why", "crm/1", "crm/2"),
    ("sql", "SELECT * FROM golden_record, decisions, sync_ledger ORDER BY ALL"),
    ("review", "--json"),
    ("status",),
]
WRITE_COMMANDS = [
    ("preview",),
    ("run",),
    ("approve",),
    ("sync",),
    ("block", "email:gus@hale.org"),
    ("opt-out", "crm/5"),
    ("erase", "crm/5", "--yes"),
    ("backup", "{root}/second.zip"),
]
FILE_PATTERNS = [
    *(f"tables/{table}-*.parquet" for table in Table if table != Table.SUPERSEDED),
    "manifest.json",
    "journal.sqlite",
    "journal.created",
    "erasures.jsonl",
    "erasure.key",
    "privacy.jsonl",
    "expiry.json",
    "backup_directories.json",
    "sync/*.parquet",
]
# All table files share one code path, so two stand for the rest in the quick tests.
SLOW_PATTERN = re.compile(r"tables/(?!records-|golden_record-)")
# Times, durations, sizes and random ids differ between two executions of a command.
VOLATILE_TEXT = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.+]+|[\d.,]+ ?(s|[kMG]?B|min)\b|(?<!-)\b[0-9a-f]{16}\b")


def delete_file(path):
    path.unlink()


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def corrupt_file(path):
    """Change one bit: in an opted-out address if the file contains it, and otherwise in the middle."""
    content = bytearray(path.read_bytes() or b"\0")
    offset = content.find(b"ivo@lind.org")
    content[offset if offset >= 0 else len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Return a project with a split, an opt-out, an erasure, a ledger, a backup and an unread file."""
    workspace = ProjectDirectory(tmp_path_factory.mktemp("template"), {"crm/a.csv": HEADER + CRM}, SETTINGS)
    workspace.run_pipeline()
    workspace.run_cli("split", "crm/1", "crm/2")
    workspace.run_cli("erase", "crm/4", "--yes")
    workspace.run_pipeline(full=True)
    workspace.run_cli("sync")
    workspace.run_cli("opt-out", "email:ivo@lind.org")
    apply_retention(workspace.project, datetime.now(UTC))
    with open_writer(workspace.project.directory) as writer:
        writer.publish_snapshot(read_current_snapshot(writer.directory), retained_count=1)
    workspace.run_cli("backup", str(workspace.path / "first.zip"))
    return workspace.write_files({"crm/b.csv": HEADER + "6,Edda,Thorsby,edda@thorsby.org,,yes\n"})


@pytest.fixture(scope="module")
def reset_workspace(workspace, tmp_path_factory):
    """Return a function that reverts `workspace` in place, as its store has the backup's path."""
    original = shutil.copytree(workspace.path, tmp_path_factory.mktemp("original"), dirs_exist_ok=True)

    def copy_original():
        shutil.rmtree(workspace.path)
        shutil.copytree(original, workspace.path)

    return copy_original


@pytest.fixture(scope="module")
def expected_results(workspace, reset_workspace):
    """Return the result of each command on the intact store."""
    results = {}
    for command in READ_COMMANDS + WRITE_COMMANDS:
        reset_workspace()
        results[command] = run_command(workspace, command)
    return results


def run_command(workspace, command):
    """Return the exit code, the output without volatile text, and the content of the audience file."""
    arguments = [argument.format(root=workspace.path) for argument in command]
    result = CliRunner().invoke(
        main, arguments, env={"IDR_CONFIG": str(workspace.config)}, catch_exceptions=False
    )
    output = result.output if result.exit_code else result.stdout
    audience = sorted((workspace.path / "audiences/news.csv").read_text().splitlines())
    return result.exit_code, VOLATILE_TEXT.sub("", output), audience


def read_store_files(directory):
    """Return the content of each file. A refusal may write its own failure to the journal."""
    return {
        path.relative_to(directory): None if path == StorePaths(directory).journal else path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.suffix != ".lock"
    }


def test_file_patterns_cover_every_store_file(workspace, reset_workspace):
    reset_workspace()
    directory = workspace.project.directory
    matched = [path.relative_to(directory) for pattern in FILE_PATTERNS for path in directory.glob(pattern)]
    assert sorted(matched) == sorted(read_store_files(directory))


def test_commands_succeed_on_intact_store(expected_results):
    assert [command for command, (code, *_) in expected_results.items() if code] == []


@pytest.mark.parametrize("damage_file", [delete_file, truncate_file, corrupt_file])
@pytest.mark.parametrize(
    "pattern",
    [
        pytest.param(each, marks=pytest.mark.slow if SLOW_PATTERN.match(each) else ())
        for each in FILE_PATTERNS
    ],
)
def test_commands_give_right_result_or_refuse(
    workspace, reset_workspace, expected_results, pattern, damage_file
):
    reset_workspace()
    directory, keyring = workspace.project.directory, workspace.read_keyring()
    *_, original_audience = expected_results[READ_COMMANDS[0]]
    path = min(directory.glob(pattern))
    damage_file(path)
    damaged_files = read_store_files(directory)

    for command, expected in expected_results.items():
        code, output, audience = result = run_command(workspace, command)
        if result != expected:
            assert code != 0 and path.name in output and "idr restore" in output, f"{result}\n{expected}"
            assert read_store_files(directory).items() >= damaged_files.items(), command
            assert audience == original_audience, command
        elif command in WRITE_COMMANDS:
            reset_workspace()
            damage_file(path)

    workspace.run_cli("restore", str(workspace.path / "first.zip"), "--force")
    assert find_store_damage(directory, verify_checksums=True) == []
    assert workspace.read_keyring() == keyring
