title: Shopify orders
fingerprints:
  - [Name, Financial Status]
  - [Name, Lineitem name]
  - [Name, Lineitem quantity]
settings:
  kind: event
  key: Name
  line_items: true
  amount_unit: major
  derived:
    # A cancelled order keeps its financial status.
    cancellation: {value: cancelled, filter: {Cancelled at: "*"}}
  columns:
    # Web analytics may report either id.
    order_id: [Name, Id]
    email: Email
    full_name: Billing Name
    time: Created at
    amount: Total
    refund: Refunded Amount
    currency: Currency
    status: [Financial Status, cancellation]
  statuses:
    partially_paid: incomplete
  consent:
    email: Accepts Marketing
