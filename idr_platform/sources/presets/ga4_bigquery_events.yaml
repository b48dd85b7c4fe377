title: Google Analytics 4 (BigQuery export)
fingerprints:
  - [event_name, event_timestamp, user_pseudo_id, event_params]
infers_other_columns: false
settings:
  kind: event
  # Events have no id, and those of one batch share a timestamp.
  key: [user_pseudo_id, event_timestamp, event_name, batch_event_index]
  amount_unit: major
  derived:
    transaction_id: {from: ecommerce.transaction_id, filter: {ecommerce.transaction_id: {not: (not set)}}}
  columns:
    user_id: user_id
    order_id: transaction_id
    anonymous_id: user_pseudo_id
    device_id: device.advertising_id
    time: event_timestamp
    event: event_name
    amount: ecommerce.purchase_revenue
    refund: ecommerce.refund_value
    currency: event_params[currency]
