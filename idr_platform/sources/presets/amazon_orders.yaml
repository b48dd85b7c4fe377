title: Amazon orders
fingerprints:
  - [order-id, order-item-id, purchase-date]
  - [amazon-order-id, purchase-date, item-price]
infers_other_columns: false
settings:
  kind: event
  key: [order-id, amazon-order-id]
  line_items: true
  amount_unit: major
  columns:
    order_id: [order-id, amazon-order-id]
    email: buyer-email
    phone: buyer-phone-number
    full_name: buyer-name
    time: purchase-date
    # `item-price` covers the whole quantity. It includes tax in Europe, so `item-tax` is not added.
    line_amount: [item-price, shipping-price, gift-wrap-price]
    currency: currency
    status: [order-status, item-status]
  statuses:
    Unshipped: completed
    Shipping: completed
    Shipped*: completed
