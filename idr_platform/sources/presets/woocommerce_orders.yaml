title: WooCommerce orders (Advanced Order Export)
fingerprints:
  - [Order Status, Email (Billing)]
infers_other_columns: false
settings:
  kind: event
  key: Order Number
  line_items: true
  amount_unit: major
  columns:
    order_id: [Order Number, Order ID]
    email: Email (Billing)
    phone: Phone (Billing)
    full_name: Full Name (Billing)
    first_name: First Name (Billing)
    last_name: Last Name (Billing)
    address: Address 1&2 (Billing)
    city: City (Billing)
    state: State Code (Billing)
    postcode: Postcode (Billing)
    country: Country Code (Billing)
    time: Order Date
    amount: Order Total Amount
    refund: Order Refund Amount
    currency: Currency
    status: Order Status
