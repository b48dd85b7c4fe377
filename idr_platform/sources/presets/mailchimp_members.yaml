title: Mailchimp members
fingerprints:
  - [Email Address, LEID]
  - [Email Address, EUID]
  - [Email Address, MEMBER_RATING]
  - [Email Address, OPTIN_TIME]
  - [Email Address, CLEAN_TIME]
settings:
  kind: user
  key: LEID
  columns:
    email: Email Address
    time: [LAST_CHANGED, UNSUB_TIME, CLEAN_TIME]
    created: OPTIN_TIME
  # Mailchimp writes one file per status.
  consent:
    email: $file
  opt_outs:
    email: [UNSUB_TIME, CLEAN_TIME]
  consent_times:
    $file: [OPTIN_TIME, CONFIRM_TIME, UNSUB_TIME, CLEAN_TIME]
  ignore: [UNSUB_REASON, UNSUB_REASON_OTHER]
