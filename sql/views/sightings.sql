-- Each region with the number of its track, or NULL if it is on none.
SELECT *, track(tick, x, y, area) OVER (PARTITION BY video) AS track
FROM regions
