title: Square customers
fingerprints:
  - [Square Customer ID, Email Address]
settings:
  kind: user
  key: Square Customer ID
  columns:
    square_customer_id: Square Customer ID
    email: Email Address
  consent:
    email: Email Subscription Status
identifiers:
  square_customer_id: {strength: strong}
