-- Each shot's speeds in bins of 10 m/s. The share by volume says how fast the material arrives.
WITH bins AS (
    SELECT
        video,
        unnest(weighted_histogram(speed_m_s, 1, 10)) AS by_number,
        unnest(weighted_histogram(speed_m_s, volume_mm3, 10)) AS by_volume
    FROM fragments
    WHERE complete
    GROUP BY video
)

SELECT
    video,
    by_number['low'] AS from_m_s,
    by_number['high'] AS to_m_s,
    by_number['weight'] AS fragments,
    round(by_volume['share'], 4) AS volume_share
FROM bins
ORDER BY video, from_m_s
