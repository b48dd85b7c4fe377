title: Stripe customers (API)
fingerprints:
  - [id, object, email, delinquent, invoice_prefix]
unmapped: [object, currency, invoice_prefix, livemode, default_source, next_invoice_sequence]
settings:
  kind: user
  key: id
  columns:
    stripe_customer_id: id
    email: email
    full_name: name
    created: created
identifiers:
  stripe_customer_id: {strength: strong, limit: 50}
