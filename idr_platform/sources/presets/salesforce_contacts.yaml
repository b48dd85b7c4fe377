title: Salesforce contacts or leads
fingerprints:
  - [Id, LastName, HasOptedOutOfEmail]
  - [Id, LastName, SystemModstamp]
  - [Id, LastName, AccountId, MailingStreet]
  - [Contact ID, Last Name, Email Opt Out]
unmapped: [attributes.type, attributes.url]
settings:
  kind: user
  key: [Id, Contact ID]
  filter: {IsDeleted: {not: ["true", "1"]}}
  columns:
    email: Email
    time: [LastModifiedDate, SystemModstamp]
    created: CreatedDate
  opt_outs:
    email: [HasOptedOutOfEmail, Email Opt Out]
    calls: DoNotCall
  ignore: [IsEmailBounced]
