-- The public tables, over the stored ones in the schema `stored` and the journal's in `journal`.

CREATE VIEW keyring AS
SELECT source, record_id, profile_id FROM stored.records WHERE status IS NULL;

CREATE VIEW records AS
SELECT r.source, r.record_id, r.profile_id, coalesce(r.status, 'current') AS status, l.file,
    r.time, r.created, r.event, r.amount, r.refund, r.currency, r.entity_id
FROM stored.records r JOIN stored.loads l USING (load);

CREATE VIEW unplaced AS
SELECT r.source, r.record_id, h.reason
FROM stored.holdings h JOIN stored.records r USING (signature)
WHERE h.reason IS NOT NULL AND r.status IS NULL;

CREATE VIEW profiles AS
SELECT profile_id, records::BIGINT AS records, size::BIGINT AS size, confidence FROM stored.profiles;

CREATE VIEW golden_record AS
SELECT * EXCLUDE (component) FROM stored.golden_record;

CREATE VIEW golden_origins AS
SELECT profile_id, unnest(string_split(fields, ',')) AS field, source, record_id FROM stored.golden_origins;

CREATE VIEW field_conflicts AS
SELECT * EXCLUDE (component) FROM stored.field_conflicts;

CREATE VIEW revenue AS
SELECT * EXCLUDE (component) FROM stored.revenue;

CREATE VIEW identifiers AS
SELECT h.profile_id, l.type, l.value, sum(h.records)::BIGINT AS records,
    min(h.first_seen) AS first_seen, max(h.last_seen) AS last_seen,
    bool_or(l.refusal IS NOT DISTINCT FROM 'shared_identifier') AS is_shared
FROM stored.links l JOIN stored.holdings h USING (signature)
WHERE h.profile_id IS NOT NULL AND l.refusal IS DISTINCT FROM 'blocked_value'
GROUP BY ALL;

CREATE VIEW links AS
SELECT r.source, r.record_id, r.profile_id, 'observed' AS class, l.type, l.value,
    NULL::VARCHAR AS other_source, NULL::VARCHAR AS other_record_id, NULL::DOUBLE AS probability, r.time
FROM stored.records r JOIN stored.links l USING (signature)
WHERE r.status IS NULL AND l.refusal IS NULL
UNION ALL
SELECT g.source, g.record_id, h.profile_id, 'guessed', NULL, NULL,
    g.other_source, g.other_record_id, g.probability, h.last_seen
FROM stored.guesses g JOIN stored.holdings h USING (signature)
WHERE g.status = 'linked';

CREATE VIEW refusals AS
SELECT r.source, r.record_id, l.refusal AS reason, l.type, l.value,
    NULL::VARCHAR AS other_source, NULL::VARCHAR AS other_record_id
FROM stored.links l JOIN stored.records r USING (signature)
WHERE r.status IS NULL AND l.refusal IS NOT NULL
UNION ALL
SELECT source, record_id, reason, type, value, other_source, other_record_id FROM stored.conflicts
UNION ALL
SELECT source, record_id, reason, NULL, NULL, other_source, other_record_id
FROM stored.guesses WHERE status <> 'linked' AND reason NOT IN ('below_threshold', 'group_evidence');

CREATE VIEW crosswalk AS
SELECT DISTINCT h.adopted_id, h.profile_id,
    CASE h.profile_id WHEN h.adopted_id THEN 'kept' WHEN t.redirect_to THEN 'merged' ELSE 'split' END AS outcome
FROM stored.holdings h LEFT JOIN stored.tombstones t ON t.profile_id = h.adopted_id
WHERE h.adopted_id IS NOT NULL;

CREATE VIEW metrics AS
WITH totals AS (SELECT count(*) AS profiles, coalesce(sum(records), 0) AS placed FROM stored.profiles),
by_source AS (
    SELECT source, profile_id, sum(records) AS records, count(*) OVER (PARTITION BY profile_id) = 1 AS is_alone
    FROM stored.holdings GROUP BY source, profile_id
)
SELECT 'records' AS metric, NULL::VARCHAR AS key, coalesce(sum(records), 0)::DOUBLE AS value FROM stored.holdings
UNION ALL SELECT 'profiles', NULL, profiles FROM totals
UNION ALL SELECT 'dedup_rate', NULL, coalesce(1 - profiles / nullif(placed, 0), 0) FROM totals
UNION ALL SELECT 'repeated_rows', NULL, count(*) FROM stored.records WHERE status = 'replaced'
UNION ALL SELECT 'erased_rows', NULL, coalesce(sum(erased), 0) FROM stored.loads
UNION ALL SELECT 'expired_rows', NULL, coalesce(sum(expired), 0) FROM stored.loads
UNION ALL SELECT 'quarantined_rows', NULL, count(*) FROM stored.quarantine
UNION ALL SELECT 'unusable_values', key, value FROM stored.unusable
UNION ALL SELECT 'unplaced_records', reason, sum(records) FROM stored.holdings WHERE reason IS NOT NULL GROUP BY 2
UNION ALL SELECT 'profiles_by_size', size::VARCHAR, count(*) FROM stored.profiles GROUP BY 2
UNION ALL SELECT 'links_by_type', type, sum(records) FROM stored.links WHERE refusal IS NULL GROUP BY 2
UNION ALL SELECT 'guessed_links', NULL, count(*) FROM stored.guesses WHERE status = 'linked'
UNION ALL SELECT 'refusals_by_reason', reason, count(*) FROM refusals GROUP BY 2
UNION ALL SELECT 'records_by_source', source, sum(records) FROM by_source GROUP BY 2
UNION ALL SELECT 'profiles_by_source', source, count(profile_id) FROM by_source GROUP BY 2
UNION ALL SELECT 'profiles_only_in_source', source, count(profile_id) FILTER (is_alone) FROM by_source GROUP BY 2
UNION ALL SELECT 'revenue', currency, round(sum(revenue), 2) FROM stored.revenue GROUP BY 2
UNION ALL SELECT 'revenue_per_profile', currency, round(sum(revenue) / any_value(profiles), 2)
    FROM stored.revenue, totals GROUP BY 2
UNION ALL SELECT 'revenue_per_buyer', currency, round(avg(revenue), 2) FROM stored.revenue GROUP BY 2;
