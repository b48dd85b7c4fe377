import pytest

from idr_platform.sources.consent.names import NameMeaning, classify_column_name, classify_file_name

COLUMN_NAMES = {
    NameMeaning.GRANT: "Accepts Email Marketing, Newsletter, email_opt_in, SMS Marketing Consent, optin, "
    "marketing_ok, isSubscribed, traits.newsletter, Email Subscription Status",
    NameMeaning.OPT_OUT: "No Marketing, nomarketing, Do not allow Bulk Emails, donotemail, "
    "HasOptedOutOfEmail, "
    "emailBlacklisted, Unsubscribed from all email, Keine Werbung, marketing_opt_out, Don't contact, "
    "Newsletter declined, not_subscribed, DNC, unsubscribed_at",
    NameMeaning.OTHER_GRANT: "privacy_consent, analytics consent",
    NameMeaning.UNCLEAR: "Consent, Opt in/out, not_unsubscribed, Do not unsubscribe, partner newsletter, "
    "Newsletter No, Marketing preference, newsletter_cancelled, gdpr_consent, from_newsletter, "
    "Ne pas contacter, No contactar, Disiscritto, Baja",
    NameMeaning.POSSIBLE: "marketing_channel, subscription, No Email, contactable, third party marketing",
    NameMeaning.UNRELATED: "Phone No, Contact No, Notes, adopting, OPTIN_IP, unsubscribe_url, promo",
    NameMeaning.WITHDRAWAL_REASON: "Unsubscribe reason, Opt-out source",
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [(name, meaning) for meaning, names in COLUMN_NAMES.items() for name in names.split(", ")],
)
def test_classify_column_name(name, expected):
    assert classify_column_name(name) is expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unsubscribes.csv", NameMeaning.OPT_OUT),
        ("exports/Do Not Contact 2026-03-01.xlsx", NameMeaning.OPT_OUT),
        ("email_suppression_list.csv.gz", NameMeaning.OPT_OUT),
        ("opt-outs", NameMeaning.OPT_OUT),
        ("customers_without_unsubscribes.csv", NameMeaning.UNCLEAR),
        ("subscribed_and_unsubscribed.csv", NameMeaning.UNCLEAR),
        ("customers_no_email.csv", NameMeaning.UNCLEAR),
        ("sperrliste.csv", NameMeaning.UNCLEAR),
        ("bounces.csv", NameMeaning.UNCLEAR),
        ("customers_cleaned.csv", NameMeaning.UNRELATED),
        ("subscribers.csv", NameMeaning.UNRELATED),
    ],
)
def test_classify_file_name(name, expected):
    assert classify_file_name(name) is expected
