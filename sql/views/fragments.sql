-- The tracks that count.
SELECT * EXCEPT (status) FROM tracks WHERE status = 'fragment'
