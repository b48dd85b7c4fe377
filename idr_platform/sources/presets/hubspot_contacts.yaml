title: HubSpot contacts
fingerprints:
  - [Record ID, Email, Contact owner]
  - [Record ID, Email, Marketing contact status]
  - [Record ID, Email, Additional email addresses]
  - [Record ID, Email, Unsubscribed from all email]
settings:
  kind: user
  key: Record ID
  columns:
    email: [Email, Additional email addresses]
    time: Last Modified Date
    created: Create Date
  opt_outs:
    email: Unsubscribed from all email
  # These determine HubSpot's billing, and are not consent.
  ignore: [Marketing contact status, Marketing contact until next update]
