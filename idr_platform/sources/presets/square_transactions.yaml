title: Square transactions
fingerprints:
  - [Transaction ID, Total Collected, Gross Sales]
infers_other_columns: false
settings:
  kind: event
  # A refund repeats the transaction id of its payment.
  key: [Transaction ID, Payment ID, Event Type]
  amount_unit: major
  derived:
    transaction_time: {from: [Date, Time]}
  columns:
    square_customer_id: Customer ID
    order_id: Transaction ID
    full_name: Customer Name
    time: transaction_time
    event: Event Type
    amount: Total Collected
    status: Transaction Status
identifiers:
  square_customer_id: {strength: strong}
notes:
  - Square exports local times, which are read as UTC.
