-- The resident count of an address depends on profiles outside a run's scope, so households are derived on reading.

CREATE VIEW households AS
WITH real AS (
    SELECT *, regexp_replace(street, ' (unit|fl) .*', '') AS building
    FROM stored.homes
    WHERE NOT regexp_matches(street,
        '^[0-9 ]*(unknown|none|null|n a|na|tbd|test|testing|fake|dummy|sample|any|nowhere|asdf\w*|x{3,})?'
        || '( ?\b(st|street|rd|ave|address))?[0-9 ]*$'
        || '|\b(no (fixed |known )?address|address (unknown|withheld)|not (provided|given|known|available)'
        || '|general delivery|poste restante|do not (mail|use)|return to sender|homeless|same as)\b')
),
-- An address that lacks its postcode takes the only one that is known for its street and city.
located AS (
    SELECT *, coalesce(postcode, CASE WHEN min(postcode) OVER town = max(postcode) OVER town
        THEN min(postcode) OVER town END, city) AS locality
    FROM real
    WINDOW town AS (PARTITION BY street, city)
),
-- An address without a unit could be any part of its building, so its counts are those of the whole building.
counted AS (
    SELECT *,
        CASE WHEN street = building THEN count(*) OVER whole ELSE count(*) OVER door END AS residents,
        CASE WHEN street = building THEN count(DISTINCT surname) OVER whole
            ELSE count(DISTINCT surname) OVER door END AS surnames,
        -- With no number, only a postcode as precise as a British or Canadian one identifies a home.
        regexp_matches(street, '\d') OR regexp_matches(coalesce(postcode, ''), '\d ?[a-z]') AS is_one_door
    FROM located
    WINDOW door AS (PARTITION BY street, locality), whole AS (PARTITION BY building, locality)
)
SELECT profile_id,
    CASE WHEN is_one_door AND length(surname) > CASE WHEN regexp_matches(surname, '^[a-z]') THEN 1 ELSE 0 END
        AND residents <= 15 AND surnames <= 5
    THEN arg_min(own_id, serial) OVER (PARTITION BY street, locality, surname) ELSE own_id END AS household_id
FROM counted;
