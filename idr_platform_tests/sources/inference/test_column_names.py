import pytest

from idr_platform.sources.inference.column_names import match_column_name

NAMES_BY_ROLE = {
    "email": ["E-Mail", "Email Address 2", "context_traits_email", "Correo electrónico", "email_sha256"],
    "phone": ["MobilePhone", "Default Address Phone", "customer_phone_number", "Téléphone", "Телефон"],
    "first_name": ["PRIMARY_NAME_FIRST", "givenname", "Vorname", "Billing First Name", "First_Name__c"],
    "last_name": ["Surname", "lname", "Nom de famille", "Apellidos"],
    "date_of_birth": ["D.O.B.", "DATE_OF_BIRTH", "Fecha de nacimiento", "birthdate", "Geb.-Datum"],
    "address": ["MailingStreet", "Default Address Address1", "res_street_address", "ADDR_LINE1"],
    "address2": ["Address Line 2", "address_2", "Billing Address2"],
    "postcode": ["ZIP/Postal Code", "PLZ", "postcode_fake"],
    "country": ["Default Address Country Code"],
    "customer_id": ["Customer ID", "Kundennummer", "Kd.-Nr."],
    "amount": ["Total (EUR)", "amount_usd", "Total £", "Order Total €", "Total ($)"],
    None: [
        *("Shipping Name", "Shipping Phone", "tracking_phone_number", "Contact owner", "Spouse First Name"),
        *("Emergency Contact Phone", "Email Status", "PHONE_TYPE", "birth_city", "address_id", "AccountId"),
        *("Lineitem name", "referrer_email", "last_order_id", "Fax", "store_phone", "PASSPORT_COUNTRY"),
        *("Member Name Id", "first_order_date", "customer_value", "Lead Source"),
    ],
}


@pytest.mark.parametrize(
    ("column_name", "role"), [(name, role) for role, names in NAMES_BY_ROLE.items() for name in names]
)
def test_match_column_name_returns_expected_role(column_name, role):
    match = match_column_name(column_name)
    assert (match and match.role) == role
