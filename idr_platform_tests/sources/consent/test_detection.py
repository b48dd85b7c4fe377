import polars as pl
import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.review import SourceReview

OPT_OUT_NAMES = (
    "Blocked, is_blocked, Blacklisted, Removed from list, Wypisany, Czarna lista, Nie kontaktować, "
    "Отписался, Чёрный список, Отказ от рассылки, 配信停止, オプトアウト, 退订, 黑名单, 取消訂閱"
)


def list_reported_columns(name, cells, kind="user"):
    table = pl.DataFrame({name: cells})
    review = SourceReview(Source(kind=kind), table)
    _, findings = review.complete_source(table.select(review.list_columns()), "customers.csv")
    return [name for finding in findings if f"`{name}`" in finding.message]


@pytest.mark.parametrize("name", OPT_OUT_NAMES.split(", "))
def test_opt_out_column_is_reported(name):
    for cells in (["1", "0"], ["tak", "nie"], ["2026-02-01", None]):
        assert list_reported_columns(name, cells) == [name]


@pytest.mark.parametrize("kind", ["user", "event"])
@pytest.mark.parametrize("tag", ["sms/unsubscribed", "removed from list", "Отписан", "配信停止", "已退订"])
def test_opt_out_tag_is_reported(tag, kind):
    assert list_reported_columns("Tags", ["vip", tag], kind) == ["Tags"]


@pytest.mark.parametrize(
    "value", ["/unsubscribe", "https://moss.org/unsubscribe", "moss.org/opt-out", "unsubscribe@moss.org"]
)
def test_url_or_address_is_not_reported(value):
    assert list_reported_columns("page", [value]) == []
