title: Stripe charges (API)
fingerprints:
  - [id, object, amount, amount_refunded, paid]
infers_other_columns: false
settings:
  kind: event
  key: id
  amount_unit: minor
  # Stripe differs from ISO 4217 for these.
  currency_exponents: {ISK: 2, UGX: 2, MGA: 0}
  derived:
    capture_status: {value: uncaptured, filter: {captured: "false"}}
  columns:
    stripe_customer_id: customer
    order_id: id
    email: [billing_details.email, receipt_email]
    phone: billing_details.phone
    full_name: billing_details.name
    address: billing_details.address.line1
    city: billing_details.address.city
    state: billing_details.address.state
    postcode: billing_details.address.postal_code
    country: billing_details.address.country
    time: created
    amount: amount
    refund: amount_refunded
    currency: currency
    status: [status, capture_status]
identifiers:
  stripe_customer_id: {strength: strong, limit: 50}
