title: Stripe customers
fingerprints:
  - [id, Email, Created (UTC), Total Spend]
  - [id, Email, Created (UTC), Delinquent]
settings:
  kind: user
  key: id
  columns:
    stripe_customer_id: id
    email: Email
    created: Created (UTC)
identifiers:
  # Stripe creates a customer per checkout unless told otherwise, so one person may have many.
  stripe_customer_id: {strength: strong, limit: 50}
