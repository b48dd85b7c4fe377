title: Dynamics 365 contacts
fingerprints:
  - [(Do Not Modify) Contact]
  - [Email, Do not allow Bulk Emails]
  - [contactid, emailaddress1]
unmapped: [(Do Not Modify) Row Checksum]
settings:
  kind: user
  key: [(Do Not Modify) Contact, contactid]
  columns:
    email: [Email, Email Address 2, Email Address 3, emailaddress1, emailaddress2, emailaddress3]
    phone: [Mobile Phone, Business Phone, Home Phone, telephone1, telephone2]
    time: [(Do Not Modify) Modified On, Modified On]
  # `Allow` is the default of these fields, so it grants nothing.
  opt_outs:
    email: [Do not allow Bulk Emails, Do not allow Emails, donotbulkemail, donotemail, Send Marketing Materials]
    calls: [Do not allow Phone Calls, donotphone]
    post: [Do not allow Mails, Do not allow Bulk Mails, donotpostalmail, donotbulkpostalmail]
  consent_values:
    Send Marketing Materials: {Send: none, Do Not Send: withdrawn}
  ignore: [Do not allow Faxes]
