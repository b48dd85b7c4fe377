"""Maps the path of each generated page to its render function."""

from pathlib import Path

from idr_platform_tests.reference.dbt_sources import render_dbt_sources
from idr_platform_tests.reference.settings_page import render_settings
from idr_platform_tests.reference.tables_page import render_tables

ROOT = Path(__file__).parents[2]
PAGES = {
    ROOT / "docs/configuration.md": render_settings,
    ROOT / "docs/tables.md": render_tables,
    ROOT / "dbt/sources.yml": render_dbt_sources,
}
