-- `attribute_views.py` builds `stored.traits` from the definitions in the snapshot's state.

CREATE VIEW traits AS
SELECT * FROM stored.traits;
