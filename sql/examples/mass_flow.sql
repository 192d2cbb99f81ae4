-- The flow through the upright line at x = 640 pixels, in bins of 0.1 ms. Mass needs density_kg_m3.
WITH crossings AS (
    SELECT
        video,
        volume_mm3,
        mass_mg,
        -- A speed in m/s is one in mm/ms.
        1000 * mean_time_s + (640 - mean_x) * mm_per_px / (speed_m_s * cos(radians(angle_deg))) AS time_ms
    FROM fragments
    JOIN (SELECT video, mm_per_px FROM videos) USING (video)
    WHERE complete
)

SELECT
    video,
    floor(time_ms / 0.1) / 10 AS from_ms,
    count(*) AS fragments,
    round(sum(volume_mm3) / 0.1, 2) AS mm3_per_ms,
    round(sum(mass_mg) / 0.1, 3) AS g_per_s
FROM crossings
GROUP BY video, from_ms
ORDER BY video, from_ms
