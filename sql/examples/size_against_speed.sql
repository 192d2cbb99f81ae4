-- Do large fragments fly faster than small ones? Each class of size is twice as wide as the last.
SELECT
    video,
    power(2, floor(log2(diameter_mm))) AS from_mm,
    count(*) AS fragments,
    round(avg(speed_m_s), 1) AS mean_speed_m_s,
    round(stddev(speed_m_s) / sqrt(count(*)), 1) AS standard_error_m_s,
    -- These sizes are estimates, since the fragments were never seen alone and whole.
    count(*) FILTER (WHERE size_from <> 'clean') AS estimated
FROM fragments
WHERE complete
GROUP BY video, from_mm
ORDER BY video, from_mm
