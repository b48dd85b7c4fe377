title: Google Contacts
fingerprints:
  - [E-mail 1 - Value]
  - [Phone 1 - Value]
infers_other_columns: false
settings:
  kind: user
  columns:
    email: [E-mail 1 - Value, E-mail 2 - Value, E-mail 3 - Value]
    phone: [Phone 1 - Value, Phone 2 - Value, Phone 3 - Value]
    first_name: [First Name, Given Name]
    middle_name: [Middle Name, Additional Name]
    last_name: [Last Name, Family Name]
    suffix: Name Suffix
    date_of_birth: Birthday
    address: Address 1 - Street
    city: Address 1 - City
    state: Address 1 - Region
    postcode: Address 1 - Postal Code
    country: Address 1 - Country
