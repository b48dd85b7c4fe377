title: Brevo contacts
fingerprints:
  - [EMAIL, ADDED_TIME, MODIFIED_TIME]
settings:
  kind: user
  key: CONTACT ID
  date_orders: {ADDED_TIME: dmy, MODIFIED_TIME: dmy}
  derived:
    # `_BLOCKLISTED` lists the blocked channels.
    email_blocklisted: {value: "yes", filter: {_BLOCKLISTED: "*email_marketing*"}}
    sms_blocklisted: {value: "yes", filter: {_BLOCKLISTED: "*sms_marketing*"}}
  columns:
    email: EMAIL
    phone: [SMS, WHATSAPP, LANDLINE_NUMBER]
    time: MODIFIED_TIME
    created: ADDED_TIME
  consent:
    email: OPT_IN
  opt_outs:
    email: [EMAIL_BLACKLISTED, email_blocklisted]
    sms: [SMS_BLACKLISTED, sms_blocklisted]
  # `_SUBSCRIBED` lists the channels that are not blocked, which is no evidence of consent.
  ignore: [_SUBSCRIBED, _BLOCKLISTED, DOUBLE_OPT-IN]
