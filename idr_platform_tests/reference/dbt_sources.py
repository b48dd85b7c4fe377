"""Renders dbt/sources.yml from the pandera models in `idr_platform/core/schemas`."""

import yaml

from idr_platform.core.schemas.catalog import get_table_model
from idr_platform.settings.production import PUBLISHED_TABLES
from idr_platform_tests.reference.markdown import get_docstring

HEADER = """\
# Generated from idr_platform/core/schemas by `python -m idr_platform_tests.reference`. Do not edit.
# Copy it into the models directory of a dbt project. Set the variable idr_schema if the schema is not `idr`.
"""


def render_dbt_sources():
    source = {
        "name": "idr",
        "description": "The tables that idr-platform publishes to the warehouse.",
        "schema": "{{ var('idr_schema', 'idr') }}",
        # The tables are created with quoted lower-case names, which Snowflake would otherwise not find.
        "quoting": {"schema": True, "identifier": True},
        "tables": [_describe_table(name) for name in PUBLISHED_TABLES],
    }
    return HEADER + yaml.safe_dump({"version": 2, "sources": [source]}, sort_keys=False, width=110)


def _describe_table(name):
    model = get_table_model(name)
    columns = model.to_schema().columns
    return {
        "name": name,
        "description": get_docstring(model),
        "columns": [_describe_column(name, column) for name, column in columns.items() if not column.regex],
    }


def _describe_column(name, column):
    data_tests = ["not_null"] * (not column.nullable) + ["unique"] * bool(column.unique)
    return {"name": name, "description": column.description, "quote": True} | (
        {"data_tests": data_tests} if data_tests else {}
    )
