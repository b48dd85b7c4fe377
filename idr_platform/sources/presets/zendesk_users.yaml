title: Zendesk users
fingerprints:
  - [id, role, restricted_agent]
  - [id, role, ticket_restriction]
infers_other_columns: false
settings:
  kind: user
  key: id
  # Agents are staff, and a deleted user is inactive.
  filter: {role: end-user, active: {not: "false"}}
  columns:
    email: email
    phone: phone
    full_name: name
    time: updated_at
    created: created_at
