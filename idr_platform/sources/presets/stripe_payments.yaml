title: Stripe payments
fingerprints:
  - [id, Amount, Amount Refunded, Converted Amount]
  - [id, Amount, Amount Refunded, Created date (UTC)]
  - [id, Amount, Amount Refunded, Created (UTC)]
infers_other_columns: false
settings:
  kind: event
  key: id
  # A payment that was never attempted has no charge id.
  filter: {id: "*"}
  amount_unit: major
  derived:
    capture_status: {value: uncaptured, filter: {Captured: "false"}}
  columns:
    stripe_customer_id: Customer ID
    order_id: id
    email: Customer Email
    phone: Customer Phone
    full_name: Card Name
    postcode: Card Address Zip
    time: [Created date (UTC), Created (UTC)]
    amount: Amount
    refund: Amount Refunded
    currency: Currency
    status: [Status, capture_status]
identifiers:
  stripe_customer_id: {strength: strong, limit: 50}
