title: WooCommerce orders (REST API)
fingerprints:
  - [id, order_key, status, total, billing]
infers_other_columns: false
settings:
  kind: event
  key: id
  amount_unit: major
  derived:
    # Every guest has the customer id 0.
    account_id: {from: customer_id, filter: {customer_id: {not: "0"}}}
  columns:
    user_id: account_id
    order_id: [number, id]
    email: billing.email
    phone: billing.phone
    first_name: billing.first_name
    last_name: billing.last_name
    address: billing.address_1
    address2: billing.address_2
    city: billing.city
    state: billing.state
    postcode: billing.postcode
    country: billing.country
    time: date_modified_gmt
    created: date_created_gmt
    amount: total
    currency: currency
    status: status
notes:
  - Partial refunds, which are in the list `refunds`, are not subtracted.
