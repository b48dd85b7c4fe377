title: Segment warehouse events
fingerprints:
  - [id, anonymous_id, received_at, original_timestamp]
  - [id, anonymous_id, received_at, context_library_name, timestamp]
infers_other_columns: false
settings:
  kind: event
  key: id
  amount_unit: major
  derived:
    # Each event has a table of its own, and carts and checkouts have totals too.
    order_total: {from: total, filter: {event: [order_completed, order_updated]}}
    order_revenue: {from: revenue, filter: {event: [order_completed, order_updated]}}
    refund_total: {from: total, filter: {event: [order_refunded, order_cancelled]}}
  columns:
    user_id: user_id
    order_id: order_id
    email: [email, context_traits_email]
    phone: [phone, context_traits_phone]
    anonymous_id: anonymous_id
    device_id: context_device_id
    first_name: first_name
    last_name: last_name
    time: [timestamp, received_at]
    event: [event_text, event]
    amount: [order_total, order_revenue]
    refund: refund_total
    currency: currency
    ip: context_ip
    user_agent: context_user_agent
