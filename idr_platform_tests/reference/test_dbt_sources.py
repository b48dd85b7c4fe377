import yaml

from idr_platform.operations.warehouse.table_diff import PublicTables
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform_tests.reference.dbt_sources import render_dbt_sources
from idr_platform_tests.shop_project import create_shop


def test_dbt_sources_quote_and_test_only_the_published_columns(tmp_path):
    shop = create_shop(tmp_path, 1)
    shop.run_pipeline()
    published = PublicTables(shop.project, read_current_snapshot(shop.project.directory))

    [source] = yaml.safe_load(render_dbt_sources())["sources"]

    assert source["quoting"] == {"schema": True, "identifier": True}
    assert [table["name"] for table in source["tables"]] == shop.project.settings.warehouse.tables
    for table in source["tables"]:
        assert all(column["quote"] for column in table["columns"])
        tested_names = {column["name"] for column in table["columns"] if "data_tests" in column}
        assert tested_names <= published.get_column_types(table["name"]).keys()
