-- Shots compared by a column of the sheet. Each shot counts once, however many fragments it has,
-- and the spread between shots is the uncertainty that matters. A bad shot has no figures.
SELECT
    shatter_angle_deg,
    count(*) AS shots,
    count(*) FILTER (WHERE quality <> 'good') AS doubtful_shots,
    round(avg(fragments)) AS fragments,
    round(avg(volume_d50_mm), 2) AS volume_d50_mm,
    round(stddev(volume_d50_mm), 2) AS volume_d50_spread_mm,
    round(avg(parks_beta_per_mm), 2) AS parks_beta_per_mm,
    round(avg(mean_speed_m_s), 1) AS mean_speed_m_s,
    round(avg(spray_angle_deg), 1) AS spray_angle_deg
FROM shots
JOIN videos USING (video)
WHERE fragments IS NOT NULL
GROUP BY shatter_angle_deg
ORDER BY shatter_angle_deg
