import csv
import json

import polars as pl
import pytest

from idr_platform.core.ledger_entries import MEMBER_COLUMNS
from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.sync.destinations.file import FileAdapter
from idr_platform.sync.targets import ADAPTERS

VECTORS = """
meta email mary@example.com f1904cf1a9d73a55fa5de0ac823c4403ded71afd4c3248d00bdcd0866552bb79
meta email John_Smith@gmail.com 62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f
meta phone +15559876543 1ef970831d7963307784fa8688e8fce101a15685d62aa765fed23f3a2c576a4e
meta phone (650)555-1212 e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176
google email ALEXZ@example.com 509e933019bb285a134a9334b8bb679dff79d0ce023d529af4bd744d47b4fd8a
google phone (800)555-0100 fb4f73a6ec5fdb7077d564cdd22c3554b43ce49168550c3b12c547b78c517b30
google email cloudy.sanfrancisco+shopping@gmail.com 223ebda6f6889b1494551ba902d9d381daf2f642bae055888e96343d53e9f9c4
google email user.name+NYC@Example.com f109a2a632fbcea5fc82049f50beed3d8621bf9034399f437fb622222acccdac
google email JaneSaoirse+Work@gmail.com 92ee26057ed9dea2535d6c8b141d48373932476599196e00352254896db5888f
google phone 1(234)567-8901 10e6f0b47054a83359477dcb35231db6de5c69fb1816e1a6b98e192de9e5b9ee
"""  # noqa: E501


@pytest.mark.parametrize("vector", VECTORS.strip().splitlines())
def test_encode_members_matches_published_hash_vectors(vector):
    vendor, type_, raw, expected = vector.split()
    value = raw if raw.startswith("+") else normalise_identifier(type_, pl.Series([raw]), "US").item()
    sent = ADAPTERS[vendor].encode_members(pl.DataFrame([{type_: value}], schema=MEMBER_COLUMNS))
    assert sent.select("sent_email", "sent_phone").row(0) == (
        (expected, None) if type_ == "email" else (None, expected)
    )


def test_file_adapter_writes_private_file_and_escapes_formulas(tmp_path):
    fields = json.dumps({"name": "=cmd|' /C calc'!A0", "balance": "-4.5"})
    members = pl.DataFrame(
        [("p1", "ana@moss.org", "+14158672214", fields)], schema=MEMBER_COLUMNS, orient="row"
    )
    path = tmp_path / "out" / "news.csv"
    FileAdapter(None, path, ["name", "balance"]).begin_sync(members)
    assert list(csv.reader(path.read_text().splitlines())) == [
        ["profile_id", "email", "phone", "name", "balance"],
        ["p1", "ana@moss.org", "+14158672214", "'=cmd|' /C calc'!A0", "-4.5"],
    ]
    assert path.stat().st_mode & 0o077 == 0
