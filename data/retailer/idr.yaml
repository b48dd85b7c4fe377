# A synthetic retailer. truth.csv labels each record with its person.
sources:
  crm:
    path: crm.csv
    key: Contact ID
    columns:
      user_id: User ID
      email: Email
      phone: Phone
      first_name: First Name
      last_name: Last Name
      suffix: Suffix
      date_of_birth: Date of Birth
      address: Street
      city: City
      state: State
      postcode: Zip
      created: Created At
      time: Updated At

  loyalty:
    path: loyalty.csv
    key: ID
    columns:
      loyalty_id: Loyalty ID
      email: Email Address
      phone: Mobile
      full_name: Full Name
      date_of_birth: Birthday
      postcode: Zip Code
      time: Updated At
    fields:
      tier: Tier
    consent:
      email: Email Marketing Consent
      sms: SMS Marketing Consent

  orders:
    path: orders.csv
    kind: event
    key: Order ID
    columns:
      order_id: Order ID
      loyalty_id: Loyalty ID
      email: Email
      phone: Billing Phone
      full_name: Billing Name
      address: Billing Street
      city: Billing City
      state: Billing State
      postcode: Billing Zip
      time: Created At
      amount: Total
      refund: Refunded Amount
      currency: Currency

  web:
    path: web.jsonl
    format: segment

golden:
  source_priority: [crm, loyalty]

traits:
  largest_order: {from: orders, select: max(amount)}
  page_view_count: {from: web, select: count(*), where: event = 'page'}
  is_vip: {select: lifetime_value >= 500}

audiences:
  vip:
    sql: SELECT profile_id FROM traits WHERE is_vip
    purpose: email
