CREATE VIEW decisions AS
SELECT d.decision, d.kind, d.subject, d.author, d.time::TIMESTAMPTZ AS time, d.note, d.undoes,
    u.decision AS undone_by
FROM journal.decisions d LEFT JOIN journal.decisions u ON u.undoes = d.decision;
