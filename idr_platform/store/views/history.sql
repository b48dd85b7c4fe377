-- store/history.py describes the two stored tables.

CREATE VIEW profile_changes AS
SELECT snapshot, change, profile_id, other_profile_id, evidence, type, source, record_id, t.time
FROM stored.profile_changes LEFT JOIN (SELECT * FROM stored.run_times WHERE load IS NULL) t USING (snapshot);

CREATE VIEW profile_history AS
WITH changes AS (
    SELECT c.*, first(t.time) OVER (PARTITION BY source, record_id ORDER BY c.time) AS first_read
    FROM stored.record_changes c LEFT JOIN stored.run_times t USING (load, version)
),
closed AS (
    SELECT *, lag(time, 1, first_read) OVER (PARTITION BY source, record_id ORDER BY time) AS valid_from
    FROM changes WHERE is_move
),
latest AS (
    SELECT source, record_id, coalesce(max(time) FILTER (is_move), min(first_read)) AS valid_from
    FROM changes GROUP BY ALL
)
SELECT source, record_id, profile_id, valid_from, time AS valid_to FROM closed WHERE load IS NOT NULL
UNION ALL
SELECT source, record_id, profile_id, coalesce(latest.valid_from, t.time), NULL
FROM stored.records JOIN stored.run_times t USING (load, version) LEFT JOIN latest USING (source, record_id)
WHERE status IS NULL;
