title: Shopify customers
fingerprints:
  - [Email, Accepts Email Marketing, Total Spent]
  - [Email, Accepts Marketing, Total Spent, Total Orders]
settings:
  kind: user
  key: Customer ID
  columns:
    email: Email
    phone: [Phone, Default Address Phone]
  consent:
    email: [Accepts Email Marketing, Accepts Marketing]
    sms: Accepts SMS Marketing
