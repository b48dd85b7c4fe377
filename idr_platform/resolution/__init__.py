"""The pure functions over frames that resolve records into profiles.

Each subpackage imports only earlier ones: `link`, `cluster`, `guard`, `match`, `golden`.

A *signature* is one distinct combination of identifiers and personal attributes, stored once however many
records repeat it. Two frames recur as parameters:

- `records` has one row per record: source, record_id, signature, status (null if the record is current),
  profile_id, and the other `core.columns.RECORD_COLUMNS`.
- `normalised` has signature n in row n: signature, source, one `id:TYPE` column per identifier, the display
  and key columns of `core.columns`, and the columns of `link.signature_summary.summarise_records`.
"""
