# An agency takes calls, form fills and emailed leads for its law firms. docs/registry.md walks through this.
sources:
  calls: # CallRail's webhook
    kind: event
    key: resource_id
    columns:
      time: start_time
      phone: customer_phone_number
      full_name: customer_name
  forms:
    path: forms
    kind: event
    key: submission
    columns:
      time: submitted
      full_name: name
      email: email
      phone: phone
  mail:
    path: mail
    kind: event
    key: message_id
    columns:
      time: date
      full_name: labels.name
      email: labels.email
      phone: labels.phone

server:
  webhooks:
    calls:
      signature: callrail
      secret_env: CALLRAIL_SIGNING_KEY
      add: {account_id: ACC100}

registry:
  shared_senders: [leads@intake.example]
  sources:
    calls:
      - {by: mapping, table: callrail, columns: [account_id, company_id]}
      - {by: domain, columns: landing_page_url}
    forms:
      - {by: id, columns: firm_id}
      - {by: domain, columns: page}
    mail:
      - {by: slug, columns: body, pattern: 'intake\.example/firms/([\w-]+)'}
      - {by: sender, columns: from}
