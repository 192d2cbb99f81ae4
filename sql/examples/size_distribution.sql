-- Each shot's sizes in bins of 0.25 mm, by number and by volume, beside what Parks' fit expects.
WITH bins AS (
    SELECT
        video,
        unnest(weighted_histogram(diameter_mm, 1, 0.25)) AS by_number,
        unnest(weighted_histogram(diameter_mm, volume_mm3, 0.25)) AS by_volume
    FROM fragments
    WHERE complete
    GROUP BY video
),

-- The fit saw only the fragments from parks_smallest_mm up. This is how many it implies in all.
fits AS (
    SELECT
        s.video,
        parks_beta_per_mm AS beta,
        count(*) / (1 - parks_cdf(parks_smallest_mm, parks_beta_per_mm)) AS total
    FROM shots AS s
    JOIN fragments AS f ON f.video = s.video AND diameter_mm >= parks_smallest_mm
    GROUP BY s.video, parks_smallest_mm, parks_beta_per_mm
)

SELECT
    video,
    by_number['low'] AS from_mm,
    by_number['high'] AS to_mm,
    by_number['weight'] AS fragments,
    round(total * (parks_cdf(by_number['high'], beta) - parks_cdf(by_number['low'], beta)), 1) AS expected,
    round(by_volume['share'], 4) AS volume_share
FROM bins
LEFT JOIN fits USING (video)
ORDER BY video, from_mm
