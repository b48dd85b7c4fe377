import json

import pytest

from idr_platform.core.properties import pop_properties
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_files
from idr_platform.sources.inference.source import infer_source


@pytest.fixture
def infer_and_read(tmp_path):
    def infer_and_read(content, name="export.csv"):
        files = content if isinstance(content, dict) else {name: content}
        for file, text in files.items():
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).write_text(text, encoding="utf-8")
        path = next(iter(files)).split("/")[0]
        source = infer_source(path.split(".")[0], tmp_path, path).source
        batches = [read_file(file, source) for file in list_files(tmp_path, source)]
        assert not any(batch.quarantine.height for batch in batches)
        rows = [row for batch in batches for row in batch.rows.to_dicts()]
        return source, [{name: value for name, value in row.items() if value is not None} for row in rows]

    return infer_and_read


def test_infer_source_merges_shopify_line_items_and_ignores_recipient(infer_and_read):
    source, rows = infer_and_read(
        "Name,Email,Financial Status,Paid at,Accepts Marketing,Currency,Subtotal,Shipping,Total,Created at,"
        "Lineitem name,Lineitem price,Billing Name,Billing Street,Billing Address1,"
        "Billing Company,Billing Zip,"
        "Shipping Name,Shipping Zip,Shipping Phone,Refunded Amount,Id,Phone\n"
        "#1001,a@x.fr,paid,,yes,EUR,10,2,12.00,2025-10-07 09:50:26 +0200,Mug,4,Ana Roy,"
        "1 Rue A,1 Rue A,Acme,'75008,"
        "Bo Li,'69001,+33612345678,2.00,551,\n"
        "#1001,a@x.fr,,,,,,,,2025-10-07 09:50:26 +0200,Pot,6,,,,,,,,,,,\n"
    )
    assert [pop_properties(row) for row in rows] == [
        {},
        {"lineitem_name": ["Mug", "Pot"], "lineitem_price": [4, 6]},
    ]
    assert source.kind == "event" and rows[0] == rows[1]
    assert rows[0].pop("time").isoformat() == "2025-10-07T07:50:26+00:00"
    assert rows[0] == {
        **{"record_id": "#1001", "id:order_id": "#1001", "id:email": "a@x.fr", "full_name": "Ana Roy"},
        **{"address": "1 Rue A", "postcode": "75008", "amount": 12, "refund": 2, "currency": "EUR"},
        "consent:email": "granted",
        "id:order_id:2": "551",
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "Customer ID,First Name,Email,Accepts Email Marketing,Default Address Company,"
            "Default Address Province Code,Default Address Phone,Phone,Accepts SMS Marketing,Total Spent\n"
            "'7,Al,a@x.org,no,Acme,MA,'6178672214,'+16178672215,yes,5\n",
            {"record_id": "7", "id:phone": "+16178672215", "id:phone:2": "6178672214", "state": "MA"}
            | {"consent:sms": "granted", "field:default_address_company": "Acme", "field:total_spent": "5"},
        ),
        (
            "Email,Klaviyo ID,First Name,State / Region,Email Marketing Consent\n"
            "a@x.org,K1,Al,MA,UNSUBSCRIBED\n",
            {"record_id": "K1", "state": "MA", "consent:email": "withdrawn"},
        ),
        (
            "Record ID,First Name,Email,Contact owner,Marketing contact status,Associated Company\n"
            "4,Al,a@x.org,Mary Stone,Marketing contact,Acme\n",
            {"record_id": "4", "field:contact_owner": "Mary Stone", "field:associated_company": "Acme"}
            | {"field:marketing_contact_status": "Marketing contact"},
        ),
        (
            "Id,AccountId,FirstName,Email,MailingStreet,HasOptedOutOfEmail\n"
            "003a,001b,Al,a@x.org,1 Elm St,true\n",
            {
                "record_id": "003a",
                "address": "1 Elm St",
                "consent:email": "withdrawn",
                "field:account_id": "001b",
            },
        ),
        (
            "Reference ID,First Name,Email Address,Birthday,Square Customer ID,Email Subscription Status\n"
            ",Al,a@x.org,1984-07-09,SQ1,Subscribed\n",
            {"record_id": "SQ1", "date_of_birth": "1984-07-09", "consent:email": "granted"}
            | {"id:square_customer_id": "SQ1"},
        ),
        (
            "id,Description,Email,First Name,Plan,user_id (metadata),password\n"
            "cus_1,VIP,a@x.org,Al,pro,u1,x\n",
            {"record_id": "cus_1", "field:plan": "pro", "id:user_id": "u1"},
        ),
    ],
    ids=["shopify", "klaviyo", "hubspot", "salesforce", "square", "stripe"],
)
def test_infer_source_maps_vendor_customer_exports(infer_and_read, content, expected):
    source, rows = infer_and_read(content)
    assert source.kind == "user"
    assert rows == [{"id:email": "a@x.org", "first_name": "Al"} | expected]


def test_infer_source_reads_mailchimp_consent_from_file_names(infer_and_read):
    _, rows = infer_and_read(
        {
            "list/subscribed_members_1.csv": "Email Address,OPTIN_TIME,LEID\na@x.org,2026-01-01 10:00:00,1\n",
            "list/unsubscribed_members_1.csv": "Email Address,OPTIN_TIME,UNSUB_TIME,UNSUB_REASON,LEID\n"
            "b@x.org,2026-01-01 10:00:00,2026-02-01 10:00:00,spam,2\n",
        }
    )
    assert [(row["record_id"], row["consent:email"]) for row in rows] == [
        ("1", "granted"),
        ("2", "withdrawn"),
    ]
    assert rows[1]["time"].month == 2


def test_infer_source_maps_columns_renamed_between_files(infer_and_read):
    _, rows = infer_and_read(
        {"crm/a.csv": "id,City,Zip\n1,Gent,9000\n", "crm/b.csv": "Record ID;Town;ZIP\n2;Ely;CB7\n"}
    )
    assert rows == [
        {"record_id": "1", "city": "Gent", "postcode": "9000"},
        {"record_id": "2", "city": "Ely", "postcode": "CB7"},
    ]


def test_infer_source_maps_headerless_columns_by_values(infer_and_read):
    source, rows = infer_and_read(
        "Mary,Stone,m@x.org,(415) 867-2214\n"
        "John,Ames,j@x.org,(415) 867-2215\nPeter,Rusk,p@x.org,(415) 867-2216\n"
    )
    assert len(rows) == 3
    expected = {
        "first_name": ["column_1"],
        "last_name": ["column_2"],
        "email": ["column_3"],
        "phone": ["column_4"],
    }
    assert source.roles == expected


@pytest.mark.parametrize(
    ("content", "role"),
    [
        ("name,addr\narnie's grill,1 Elm St\ncafe bizou,2 Elm St\nspago,3 Elm St\n", "organisation"),
        ("name,addr\nOkafor Chidi,1 Elm St\nNguyen Thi,2 Elm St\n", "full_name"),
        ("Name,Vorname\nMüller,Jürgen\n", "last_name"),
        ("Company,Website,Email\nAcme,acme.org,info@acme.org\n", "organisation"),
        ("Company,Email\nAcme,ann@acme.org\nAcme,bo@acme.org\n", None),
        ("Company Name,Email\nAcme,ann@acme.org\nAcme,bo@acme.org\n", None),
    ],
)
def test_infer_source_distinguishes_person_organisation_and_employer(infer_and_read, content, role):
    source, _ = infer_and_read(content)
    first = content.split(",")[0]
    assert next((each for each, names in source.roles.items() if first in names), None) == role


@pytest.mark.parametrize(
    ("phones", "region"),
    [
        (["020 7946 0018", "07911 123456"], "GB"),
        (["06 12 34 56 78", "01 42 68 53 00", "07 81 23 45 67"], "FR"),
        (["+61 2 9374 4000", "0412 345 678"], "AU"),
        (["(555) 123-4567", "555-201-3344"], "US"),
        (["5095657", "2850020"], "US"),
    ],
)
def test_infer_source_detects_region_from_phones(infer_and_read, phones, region):
    assert infer_and_read("phone\n" + "\n".join(phones))[0].region == region


def test_infer_source_detects_date_order_per_column(infer_and_read):
    source, rows = infer_and_read("id,dob,updated,y\n1,31/01/1984,01/31/2026,a\n2,01/02/1984,01/02/2026,b\n")
    assert (source.birth_date_order, rows[1]["time"].month) == ("dmy", 1)


def test_infer_source_combines_birth_date_parts(infer_and_read):
    assert (
        infer_and_read("id,birth_day,birth_month,birth_year\n1,9,7,1984\n")[1][0]["date_of_birth"]
        == "1984-07-09"
    )


@pytest.mark.parametrize(
    ("name", "content", "kind", "key", "login"),
    [
        ("users.csv", "user_id,email\nu1,a@x.org\nu2,b@x.org\n", "user", ["user_id"], ["user_id"]),
        ("emails.csv", "user_id,email\nu1,a@x.org\nu1,b@x.org\n", "user", [], ["user_id"]),
        ("a.csv", "customer_id,email\n1,a@x.org\n1,b@x.org\n2,c@x.org\n", "user", [], ["customer_id"]),
        (
            "a.csv",
            "customer_id,email,updated\n1,a@x.org,2026-01-01\n1,b@x.org,2026-02-01\n",
            "user",
            ["customer_id"],
            None,
        ),
        ("a.csv", "order_id,customer_id,total\n1,c1,5\n2,c1,6\n", "event", ["order_id"], ["customer_id"]),
        ("a.csv", "order_id,event,time\n1,paid,2026-01-01\n2,paid,2026-01-02\n", "event", [], None),
        (
            "a.csv",
            "user_id,cookie_id,timestamp\nu1,c1,2026-01-01\nu2,c2,2026-01-02\n",
            "event",
            [],
            ["user_id"],
        ),
        ("a.csv", "id,email\n1,a@x.org\n1,b@x.org\n2,c@x.org\n", "user", ["id"], None),
    ],
)
def test_infer_source_detects_kind_and_key(infer_and_read, name, content, kind, key, login):
    source, _ = infer_and_read(content, name)
    assert (source.kind, source.key, source.roles.get("user_id")) == (kind, key, login)


def test_infer_source_maps_custom_segment_ids_traits_and_consent(infer_and_read):
    context = {
        "externalIds": [
            {"type": "stripe_id", "id": "s1", "collection": "users"},
            {"type": "org", "id": "o", "collection": "accounts"},
        ],
        "consent": {"categoryPreferences": {"Advertising": True}},
    }
    event = {
        "type": "identify",
        "messageId": "m",
        "userId": "u",
        "traits": {"loyalty_number": "7", "dob": "1984-07-09"},
    }
    _, rows = infer_and_read(json.dumps(event | {"context": context}), "events.jsonl")
    assert rows == [
        {"record_id": "m", "id:user_id": "u", "event": "identify", "date_of_birth": "1984-07-09"}
        | {"id:loyalty_id": "7", "id:stripe_id": "s1", "consent:ads": "granted"}
    ]


def test_infer_source_selects_code_page_by_region(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("Imię;Nazwisko;Telefon\nŁukasz;Wałęsa;+48 512 345 678\n", encoding="cp1250")
    rows = read_file(path, infer_source("a", tmp_path, "a.csv").source).rows
    assert rows.select("first_name", "last_name").rows() == [("Łukasz", "Wałęsa")]


def test_infer_source_separates_privacy_consent_from_email_consent(infer_and_read):
    source, _ = infer_and_read(
        "id,privacy_consent,subscription,marketing_channel,Newsletter\n1,yes,yes,,yes\n"
    )
    assert source.consent == {"privacy_consent": ["privacy_consent"], "email": ["Newsletter"]}


def test_infer_source_rejects_key_shared_by_different_people(infer_and_read):
    source, rows = infer_and_read("id,surname\n1,Ames\n2,Boyd\n3,Cole\n1,Dunn\n2,Egan\n3,Frye\n")
    assert not source.key and len({row["record_id"] for row in rows}) == 6


def test_infer_source_ignores_business_phone_and_mail_address(infer_and_read):
    source, _ = infer_and_read(
        "call_id,customer_phone_number,business_phone_number,mail_addr1\n"
        "1,+14158672214,+14158672215,4 Elm St\n"
    )
    assert source.identifier_types == ["phone"] and source.roles["phone"] == ["customer_phone_number"]


def test_infer_source_ignores_cleaned_in_non_mailchimp_file_name(infer_and_read):
    assert not infer_and_read("id,email\n1,a@x.org\n", "customers_cleaned.csv")[0].consent


@pytest.mark.parametrize(("name", "expected"), [("crm.csv", True), ("crm/march.csv", False)])
def test_infer_source_states_snapshot_for_customers(infer_and_read, name, expected):
    source, _ = infer_and_read("id,email\n1,a@x.org\n", name)
    assert source.snapshot is expected and "snapshot" in source.model_fields_set


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cookie_id,event,timestamp\nc1,view,2026-01-01 10:00:07\n", "c1:view:2026-01-01 10:00:07"),
        ("payment_id,email,amount,date\np7,a@x.org,5,2026-01-01\n", "p7"),
    ],
)
def test_infer_source_gives_events_a_key_from_their_own_columns(infer_and_read, content, expected):
    assert infer_and_read(content, "events.csv")[1][0]["record_id"] == expected
