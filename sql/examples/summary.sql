-- For each video: how many fragments, how large, how fast, and which way.
SELECT
    video,
    count(*) AS fragments,
    round(median(diameter_mm), 2) AS median_diameter_mm,
    round(sum(volume_mm3), 1) AS volume_mm3,
    round(avg(speed_m_s), 1) AS mean_speed_m_s,
    -- Angles wrap at 180 degrees, so their mean is the direction of the mean unit vector.
    round(degrees(atan2(avg(sin(radians(angle_deg))), avg(cos(radians(angle_deg))))), 1) AS mean_angle_deg
FROM fragments
GROUP BY video
ORDER BY video
