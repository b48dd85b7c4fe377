title: Brevo contacts (API)
fingerprints:
  - [id, emailBlacklisted, smsBlacklisted]
settings:
  kind: user
  key: id
  columns:
    email: email
    phone: attributes.SMS
    time: modifiedAt
    created: createdAt
  opt_outs:
    email: emailBlacklisted
    sms: smsBlacklisted
