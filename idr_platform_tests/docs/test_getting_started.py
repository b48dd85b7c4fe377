import re
import shlex
import shutil
from pathlib import Path

from click.testing import CliRunner

from idr_platform.cli.main import main

ROOT = Path(__file__).parents[2]


def test_getting_started_commands_produce_an_audience(tmp_path, monkeypatch):
    shutil.copytree(
        ROOT / "data/retailer", tmp_path / "shop", ignore=shutil.ignore_patterns("idr.yaml", ".idr")
    )
    monkeypatch.chdir(tmp_path / "shop")
    guide = (ROOT / "docs/getting-started.md").read_text(encoding="utf-8")
    for language, text in re.findall(r"```(\w+)\n(.*?)```", guide, re.S):
        if language == "yaml":
            Path("idr.yaml").write_text(Path("idr.yaml").read_text() + text)
        for command in re.findall(r"^idr (.*)", text, re.M):
            result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
            assert result.exit_code == 0, f"{command}: {result.output}"
    assert "enorthinstein54@cloudmail.example" in Path("audiences/big_spenders.csv").read_text()
