title: Segment warehouse users
fingerprints:
  - [id, received_at, uuid_ts, context_library_name]
unmapped: [uuid_ts, context_library_name, context_library_version]
settings:
  kind: user
  key: id
  columns:
    user_id: id
    time: received_at
