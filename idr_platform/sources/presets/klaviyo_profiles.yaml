title: Klaviyo profiles
fingerprints:
  - [Email, Klaviyo ID]
  - [Email, Email Marketing Consent, Email Marketing Consent Timestamp]
  - [Email, Email Suppressions]
settings:
  kind: user
  key: Klaviyo ID
  columns:
    email: Email
    created: Profile Created On
  consent:
    email: Email Marketing Consent
    sms: [SMS Marketing Consent, SMS Consent]
  # Klaviyo does not mail a suppressed profile, whatever its consent.
  opt_outs:
    email: Email Suppressions
  consent_values:
    Email Suppressions: {"[]": none, "*": withdrawn}
  consent_times:
    Email Marketing Consent: Email Marketing Consent Timestamp
    SMS Marketing Consent: SMS Marketing Consent Timestamp
    SMS Consent: SMS Consent Timestamp
    Email Suppressions: Email Suppressions.0.timestamp
  ignore: [Email Marketing Double Opt-In, SMS Transactional Consent, $consent]
