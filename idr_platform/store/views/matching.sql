CREATE VIEW review_queue AS
SELECT g.source, g.record_id, h.profile_id, g.other_source, g.other_record_id,
    o.profile_id AS other_profile_id, g.probability, g.reason, COLUMNS('^weight:')
FROM stored.guesses g
JOIN stored.holdings h ON h.signature = g.signature
JOIN stored.holdings o ON o.signature = g.other_signature
WHERE g.status = 'review' OR g.reason = 'probabilistic_bridge';
