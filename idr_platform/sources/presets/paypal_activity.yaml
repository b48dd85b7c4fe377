title: PayPal activity
fingerprints:
  - [Transaction ID, Gross, From Email Address, To Email Address]
infers_other_columns: false
settings:
  kind: event
  key: Transaction ID
  # Payments received and refunds issued. The report also has the account's own purchases and transfers.
  filter:
    - {Gross: {not: "-*"}, Type: ["*payment*", "*checkout*", "*donation*"], Balance Impact: {not: Memo}}
    - {Gross: "-*", Type: ["*refund*", payment reversal, chargeback], Balance Impact: {not: Memo}}
  amount_unit: major
  derived:
    payer_email: {from: From Email Address, filter: {Gross: {not: "-*"}}}
    refunded_email: {from: To Email Address, filter: {Gross: "-*"}}
    transaction_time: {from: [Date, Time, TimeZone]}
  columns:
    order_id: Transaction ID
    email: [payer_email, refunded_email]
    phone: Contact Phone Number
    full_name: Name
    time: transaction_time
    amount: Gross
    currency: Currency
    status: Status
  # A refund is a row of its own, so the payment's status must not subtract it again.
  statuses:
    Refunded: completed
    Reversed: completed
