"""Each preset reads its fixture, which has the vendor's layout and invented people."""

from pathlib import Path

import pytest
import yaml

from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_files
from idr_platform.sources.inference.project import add_sources_to_config
from idr_platform.sources.inference.report import format_report
from idr_platform.sources.inference.source import infer_source
from idr_platform.sources.presets.catalog import find_preset, load_presets
from idr_platform.sources.row_mapping import concat_batches

FIXTURES = Path(__file__).parent / "fixtures"
ODILE, TEO, IVO = "odile@marsh.org", "teo@brandt.org", "ivo@kerr.org"
CONSENT = ("record_id", "id:email", "consent:email")
ORDER = ("record_id", "id:email", "amount", "refund")
# For each preset, the columns to compare and the distinct rows.
EXPECTED = {
    "shopify_customers": (CONSENT, [("7001", ODILE, "granted"), ("7002", TEO, None)]),
    "shopify_orders": (
        (*ORDER, "id:order_id:2", "id:phone"),
        [
            ("#1001", ODILE, 1250.5, 50.25, "5500121", None),
            ("#1002", TEO, None, None, "5500122", None),
            ("#1003", TEO, None, None, "5500123", None),
        ],
    ),
    "woocommerce_orders": (ORDER, [("501", ODILE, 45, 5), ("502", TEO, None, None)]),
    "woocommerce_api_orders": (
        (*ORDER, "id:user_id"),
        [("501", ODILE, 45, None, None), ("502", TEO, None, None, None)],
    ),
    "amazon_orders": (ORDER, [("114-1", ODILE, 54.5, None), ("114-2", TEO, 12, None)]),
    "stripe_customers": (
        ("id:stripe_customer_id", "id:email", "full_name"),
        [("cus_Qa1", ODILE, "Odile Marsh"), ("cus_Qa2", TEO, "Teo Brandt")],
    ),
    "stripe_payments": (
        ORDER,
        [("ch_3Pa1", ODILE, 1250.5, 50.25), ("ch_3Pa2", TEO, None, None), ("ch_3Pa3", TEO, 30, 30)],
    ),
    "stripe_api_charges": (
        ("record_id", "currency", "amount", "refund"),
        [
            ("ch_3Pa1", "USD", 20.5, 0.5),
            ("ch_3Pa2", "JPY", 500, 0),
            ("ch_3Pa3", "USD", None, None),
            ("ch_3Pa4", "USD", None, None),
        ],
    ),
    "stripe_api_customers": (
        ("id:stripe_customer_id", "id:email", "city"),
        [("cus_Qa1", ODILE, "Boston"), ("cus_Qa2", TEO, None)],
    ),
    "paypal_activity": (
        ("record_id", "id:email", "id:email:2", "amount"),
        [("7AB1", ODILE, None, 1240.5), ("7AB2", TEO, None, None), ("7AB3", None, ODILE, -40.25)],
    ),
    "square_customers": (
        CONSENT,
        [("SQ7K1", ODILE, "granted"), ("SQ7K2", TEO, "withdrawn"), ("SQ7K3", IVO, None)],
    ),
    "square_transactions": (
        ("id:order_id", "id:square_customer_id", "amount"),
        [("tx71", "SQ7K1", 48.2), ("tx71", "SQ7K1", -10), ("tx72", "SQ7K2", None)],
    ),
    "klaviyo_profiles": (
        (*CONSENT, "id:email:2"),
        [("01HA1", ODILE, "granted", None), ("01HA2", TEO, "withdrawn", None), ("01HA3", IVO, None, None)],
    ),
    "mailchimp_members": (CONSENT, [("71", ODILE, "granted"), ("72", TEO, "withdrawn")]),
    "brevo_contacts": (
        (*CONSENT, "consent:sms"),
        [("1", ODILE, "granted", "withdrawn"), ("2", TEO, "withdrawn", None)],
    ),
    "brevo_api_contacts": (
        (*CONSENT, "consent:sms"),
        [("1", ODILE, None, "withdrawn"), ("2", TEO, "withdrawn", None)],
    ),
    "hubspot_contacts": (
        (*CONSENT, "first_name"),
        [("101", ODILE, None, "Odile"), ("102", TEO, "withdrawn", "Teo")],
    ),
    "salesforce_contacts": (
        ("id:email", "consent:email", "consent:calls"),
        [(ODILE, None, "withdrawn"), (TEO, "withdrawn", None)],
    ),
    "dynamics_contacts": (
        ("id:email", "consent:email", "consent:calls"),
        [(ODILE, None, "withdrawn"), (TEO, "withdrawn", None)],
    ),
    "zendesk_users": (("record_id", "id:email", "full_name"), [("11", ODILE, "Odile Marsh")]),
    "google_contacts": (
        ("id:email", "first_name", "address"),
        [(ODILE, "Odile", "4 Alder Rd"), (TEO, "Teo", None)],
    ),
    "ga4_bigquery_events": (
        ("record_id", "id:order_id", "amount", "city"),
        [
            ("1843920571.1773478800:1773478800123456:page_view", None, None, None),
            ("1843920571.1773478800:1773478900123456:purchase", "5500121", 52.5, None),
        ],
    ),
    "snowplow_events": (
        ("record_id", "id:user_id", "id:anonymous_id", "amount", "city"),
        [("e1", None, "d81f3", None, None), ("e2", "u17", "d81f3", 52.5, None)],
    ),
    "posthog_events": (
        ("record_id", "id:user_id", "id:anonymous_id", "id:anonymous_id:2", "id:email"),
        [("e1", None, "018f-aa41", None, None), ("e2", "u17", "u17", "018f-aa41", ODILE)],
    ),
    "segment_warehouse_events": (ORDER, [("m1", ODILE, None, None), ("m2", ODILE, 52.5, None)]),
    "segment_warehouse_users": (("id:user_id", "id:email"), [("u17", ODILE), ("u18", TEO)]),
}


@pytest.mark.parametrize("preset", load_presets(), ids=lambda preset: preset.name)
def test_preset_reads_its_fixture(preset):
    [path] = FIXTURES.glob(f"{preset.name}*")
    inferred = infer_source("export", FIXTURES, path.name)
    config = add_sources_to_config("", [inferred])
    source = Source.model_validate(yaml.load(config, yaml.BaseLoader)["sources"]["export"])

    batch = concat_batches(read_file(file, source) for file in list_files(FIXTURES, source))

    assert f"preset: {preset.title}" in config and preset.title in format_report(inferred)
    assert (batch.findings, batch.invalid_counts, batch.quarantine.height, source.unresolved) == (
        (),
        {},
        0,
        [],
    )
    columns, expected_rows = EXPECTED[preset.name]
    rows = dict.fromkeys(tuple(map(row.get, columns)) for row in batch.rows.to_dicts())
    assert list(rows) == expected_rows


@pytest.mark.parametrize(
    "cells",
    ["ＳＵＢＳＣＲＩＢＥＤ,2026-03-14,［］", "SUBSCRIBED,46095,[]"],
    ids=["full width", "date serial"],
)
def test_klaviyo_preset_reads_cells_that_a_spreadsheet_rewrote(tmp_path, cells):
    header = "Email,Email Marketing Consent,Email Marketing Consent Timestamp,Email Suppressions"
    (path := tmp_path / "profiles.csv").write_text(f"{header}\n{ODILE},{cells}\n", encoding="utf-8")
    batch = read_file(path, infer_source("profiles", tmp_path, path.name).source)
    assert batch.rows.select("consent:email", "consent_time:email").rows() == [
        ("granted", "1773446400000000")
    ]
    assert not batch.findings


@pytest.mark.parametrize(
    "header",
    [
        "id,email,name,status,created_at",
        "order_id,order_date,status,billing_email,order_total,currency",
        "event_id,event_name,event_timestamp,user_pseudo_id",
        "Email Address,First Name,Last Name",
    ],
)
def test_find_preset_does_not_match_generic_headers(header):
    assert find_preset(header.split(",")) is None
