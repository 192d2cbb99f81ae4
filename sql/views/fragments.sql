-- The tracks that count.
SELECT * EXCEPT (status, left_out) FROM tracks WHERE status = 'fragment' AND NOT left_out
