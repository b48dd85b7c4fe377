CREATE VIEW runs AS
SELECT * REPLACE (started::TIMESTAMPTZ AS started, finished::TIMESTAMPTZ AS finished) FROM journal.runs;
