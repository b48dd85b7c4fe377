CREATE VIEW quarantine AS
SELECT source, file, line, record_id, reason, payload FROM stored.quarantine;
