# Generated from idr_platform/core/schemas by `python -m idr_platform_tests.reference`. Do not edit.
# Copy it into the models directory of a dbt project. Set the variable idr_schema if the schema is not `idr`.
version: 2
sources:
- name: idr
  description: The tables that idr-platform publishes to the warehouse.
  schema: '{{ var(''idr_schema'', ''idr'') }}'
  quoting:
    schema: true
    identifier: true
  tables:
  - name: keyring
    description: One row per current record.
    columns:
    - name: source
      description: The record's source.
      quote: true
      data_tests:
      - not_null
    - name: record_id
      description: The record's id within its source.
      quote: true
      data_tests:
      - not_null
    - name: profile_id
      description: 'Its profile. Null for an unassigned event: see `unplaced`.'
      quote: true
  - name: golden_record
    description: One row per profile, with the surviving value of each field. Custom fields follow, by name.
    columns:
    - name: profile_id
      description: The profile.
      quote: true
      data_tests:
      - not_null
      - unique
    - name: first_name
      description: Given name.
      quote: true
    - name: last_name
      description: Family name.
      quote: true
    - name: email
      description: Normalised; a digest only if no plaintext is known.
      quote: true
    - name: phone
      description: In E.164; a digest only if no plaintext is known.
      quote: true
    - name: address
      description: Street address. All its parts come from one record.
      quote: true
    - name: city
      description: City of that address.
      quote: true
    - name: state
      description: State or region of that address.
      quote: true
    - name: postcode
      description: Postcode of that address.
      quote: true
    - name: date_of_birth
      description: Birth date.
      quote: true
    - name: organisation
      description: Present when a source maps it.
      quote: true
    - name: country
      description: Present when a source maps it.
      quote: true
  - name: tombstones
    description: One row per profile id or entity id that is no longer in use.
    columns:
    - name: profile_id
      description: The old id, if it is a profile's.
      quote: true
    - name: redirect_to
      description: Its successor, which may have a tombstone too.
      quote: true
    - name: reason
      description: '`merged`, or why it has no successor, such as `blocked`.'
      quote: true
      data_tests:
      - not_null
    - name: entity_id
      description: The old id, if it is an entity's.
      quote: true
  - name: profiles
    description: One row per profile.
    columns:
    - name: profile_id
      description: The stable profile id.
      quote: true
      data_tests:
      - not_null
      - unique
    - name: records
      description: The number of records.
      quote: true
      data_tests:
      - not_null
    - name: size
      description: Its distinct combinations of person identifiers and name; 0 for an anonymous visitor.
      quote: true
      data_tests:
      - not_null
    - name: confidence
      description: 1 if deterministic links alone connect it, else its lowest match probability.
      quote: true
      data_tests:
      - not_null
  - name: identifiers
    description: One row per profile and identifier. Blocked values are excluded.
    columns:
    - name: profile_id
      description: The profile.
      quote: true
      data_tests:
      - not_null
    - name: type
      description: The identifier's type.
      quote: true
      data_tests:
      - not_null
    - name: value
      description: Its normalised value.
      quote: true
      data_tests:
      - not_null
    - name: records
      description: The number of the profile's records that have it.
      quote: true
      data_tests:
      - not_null
    - name: first_seen
      description: The time of the oldest of them.
      quote: true
    - name: last_seen
      description: The time of the newest of them.
      quote: true
    - name: is_shared
      description: Whether too many people share it for it to link.
      quote: true
      data_tests:
      - not_null
  - name: revenue
    description: One row per profile and currency, with each order counted once.
    columns:
    - name: profile_id
      description: The profile.
      quote: true
      data_tests:
      - not_null
    - name: currency
      description: Null for orders without a currency.
      quote: true
    - name: orders
      description: Orders placed, refunded ones included.
      quote: true
      data_tests:
      - not_null
    - name: revenue
      description: Their total, net of refunds.
      quote: true
      data_tests:
      - not_null
    - name: first_order
      description: Time of the first order.
      quote: true
    - name: last_order
      description: Time of the last order.
      quote: true
  - name: households
    description: One row per profile with a street address. Profiles with one address and surname share a household.
    columns:
    - name: profile_id
      description: The profile.
      quote: true
      data_tests:
      - not_null
      - unique
    - name: household_id
      description: Stable as long as the household's oldest profile stays in it.
      quote: true
      data_tests:
      - not_null
  - name: refusals
    description: One row per link that a guard refused. Between two clusters, one record represents each.
    columns:
    - name: source
      description: The record's source.
      quote: true
      data_tests:
      - not_null
    - name: record_id
      description: The record's id within its source.
      quote: true
      data_tests:
      - not_null
    - name: reason
      description: The guard.
      quote: true
      data_tests:
      - not_null
    - name: type
      description: The identifier's type; null for a probabilistic match.
      quote: true
    - name: value
      description: Its value; null for a probabilistic match.
      quote: true
    - name: other_source
      description: The source of the record that it was not linked to.
      quote: true
    - name: other_record_id
      description: That record; null if the value itself was refused.
      quote: true
  - name: review_queue
    description: One row per pair of profiles that may be one person, with their most probable pair of records.
    columns:
    - name: source
      description: The older record's source.
      quote: true
      data_tests:
      - not_null
    - name: record_id
      description: The older record.
      quote: true
      data_tests:
      - not_null
    - name: profile_id
      description: Its profile.
      quote: true
      data_tests:
      - not_null
    - name: other_source
      description: The newer record's source.
      quote: true
      data_tests:
      - not_null
    - name: other_record_id
      description: The newer record.
      quote: true
      data_tests:
      - not_null
    - name: other_profile_id
      description: Its profile.
      quote: true
      data_tests:
      - not_null
    - name: probability
      description: The match probability of the two records.
      quote: true
      data_tests:
      - not_null
    - name: reason
      description: Why the profiles were not merged.
      quote: true
      data_tests:
      - not_null
  - name: field_conflicts
    description: One row per record whose value differs from the golden value.
    columns:
    - name: profile_id
      description: The profile.
      quote: true
      data_tests:
      - not_null
    - name: field
      description: The column of `golden_record`.
      quote: true
      data_tests:
      - not_null
    - name: source
      description: The record's source.
      quote: true
      data_tests:
      - not_null
    - name: record_id
      description: The record; among identical events, the newest.
      quote: true
      data_tests:
      - not_null
    - name: value
      description: The record's value.
      quote: true
      data_tests:
      - not_null
    - name: kept
      description: The golden value; null if the address lacks this part.
      quote: true
  - name: profile_changes
    description: One row per change that a published run made to a profile id, with its evidence.
    columns:
    - name: snapshot
      description: The snapshot of the change.
      quote: true
      data_tests:
      - not_null
    - name: change
      description: Kind of change.
      quote: true
      data_tests:
      - not_null
    - name: profile_id
      description: The changed profile.
      quote: true
      data_tests:
      - not_null
    - name: other_profile_id
      description: The profile it merged into, or split from.
      quote: true
    - name: evidence
      description: 'For a merge: `observed`, `guessed`, `decision`, or `reassigned` (anonymous events were assigned).
        For a split: the refusal''s reason, or `link_gone` (a row or a rule changed). Otherwise `new_record` or
        `records_gone`.'
      quote: true
      data_tests:
      - not_null
    - name: type
      description: The type of the identifier that linked, or was refused.
      quote: true
    - name: source
      description: The source of the record that is the evidence.
      quote: true
    - name: record_id
      description: That record's id.
      quote: true
    - name: time
      description: When the run of that snapshot started.
      quote: true
