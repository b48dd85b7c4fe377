-- The registry according to the current journal. Of several decisions about one subject, the last active one applies.

CREATE VIEW entities AS
WITH active AS (
    SELECT decision, kind, subject ->> 'entity_id' AS entity_id, subject FROM decisions
    WHERE kind IN ('entity', 'redirect') AND decision NOT IN (SELECT undoes FROM decisions WHERE undoes > 0)
)
SELECT entity_id, arg_max(subject ->> 'name', decision) AS name, arg_max(subject ->> 'fields', decision) AS fields
FROM active GROUP BY entity_id HAVING bool_and(kind = 'entity');

CREATE VIEW entity_mappings AS
SELECT subject ->> 'table' AS mapping, subject ->> 'key' AS key, subject ->> 'entity_id' AS entity_id, decision
FROM decisions
WHERE kind = 'mapping' AND decision NOT IN (SELECT undoes FROM decisions WHERE undoes > 0)
QUALIFY decision = max(decision) OVER (PARTITION BY mapping, key);

CREATE VIEW tombstones AS
SELECT profile_id, redirect_to, reason, NULL::VARCHAR AS entity_id FROM stored.tombstones
UNION ALL
SELECT NULL, subject ->> 'to', CASE WHEN (subject ->> 'to') IS NULL THEN 'blocked' ELSE 'merged' END,
    subject ->> 'entity_id'
FROM decisions
WHERE kind = 'redirect' AND decision NOT IN (SELECT undoes FROM decisions WHERE undoes > 0)
QUALIFY decision = max(decision) OVER (PARTITION BY subject ->> 'entity_id');
