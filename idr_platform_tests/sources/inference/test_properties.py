import json

from idr_platform.store.sql import connect
from idr_platform_tests.projects import ProjectDirectory

ORDERS = """Order ID,Email,Created At,Total,Category,SKU,Quantity,Unit Price,Gift Message,Product Notes
1001,ines@valcourt.fr,2026-03-01,120,Bags,0041,1,60,For Oona,Engrave Oona
1002,ines@valcourt.fr,2026-04-01,90,Shoes,0052,3,30,,
1003,rafi@dunmore.ie,2026-04-02,30,Bags,0041,1,30,,
"""


def read_property_types(shop, source):
    properties = shop.project.settings.sources[source].typed_properties
    return {name: (mapping.column, mapping.type) for name, mapping in properties.items()}


def test_init_proposes_product_columns_and_no_free_text(tmp_path):
    shop = ProjectDirectory(tmp_path, {"orders.csv": ORDERS})
    assert read_property_types(shop, "orders") == {
        "category": ("Category", "text"),
        "sku": ("SKU", "text"),
        "quantity": ("Quantity", "integer"),
        "unit_price": ("Unit Price", "number"),
    }
    shop.run_pipeline()
    assert connect(shop.project).sql("SELECT sum(quantity) FROM events.orders").fetchall() == [(5,)]


def test_init_proposes_segment_properties_and_campaigns(tmp_path):
    event = {
        "type": "track",
        "messageId": "m1",
        "anonymousId": "a1f0",
        "properties": {"category": "Bags", "query": "oona pell"},
        "context": {"campaign": {"medium": "cpc"}},
    }
    shop = ProjectDirectory(tmp_path, {"web.jsonl": json.dumps(event) + "\n"})
    assert read_property_types(shop, "web") == {
        "category": ("properties.category", "text"),
        "campaign_medium": ("context.campaign.medium", "text"),
    }
