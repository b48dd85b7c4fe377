CREATE VIEW consents AS
SELECT purpose, type, value, state, time, source, record_id FROM stored.consents;

CREATE VIEW sync_ledger AS
SELECT t.name AS destination, t.destination ->> 'type' AS type, t.destination ->> 'audience' AS audience,
    e.profile_id, e.email, e.phone, e.fields, e.sent_id, e.sent_email, e.sent_phone, e.state, e.time
FROM stored.sync_entries e JOIN journal.sync_targets t ON t.target = parse_filename(e.filename, true);
