title: PostHog events
fingerprints:
  - [uuid, event, distinct_id]
infers_other_columns: false
settings:
  kind: event
  key: uuid
  derived:
    # `distinct_id` is a device's id until `identify`, and the user's id from then on.
    identified_id: {from: distinct_id, filter: {event: $identify}}
  columns:
    user_id: identified_id
    email: properties.$set.email
    anonymous_id: [distinct_id, properties.$anon_distinct_id]
    full_name: properties.$set.name
    time: timestamp
    event: event
    ip: properties.$ip
