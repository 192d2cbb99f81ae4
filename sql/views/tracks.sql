-- One row for each track. The border hides part of a region, which shrinks it and moves its
-- centroid, so such sightings are used only where there are too few others.
WITH marked AS (
    SELECT
        *,
        NOT touches_border AS clean,
        NOT touches_border OR sum(CAST(NOT touches_border AS INT)) OVER (PARTITION BY video, track) < 2 AS fitted
    FROM sightings
    WHERE track IS NOT NULL
),

measured AS (
    SELECT
        video,
        track,
        count(*) AS sightings,
        count(*) FILTER (WHERE clean) AS clean_sightings,
        min(frame) AS first_frame,
        max(frame) AS last_frame,
        min(time_s) AS first_time_s,
        avg(x) AS mean_x,
        avg(y) AS mean_y,
        coalesce(median(CAST(area AS DOUBLE)) FILTER (WHERE clean), max(area)) AS area_px,
        avg(minor_axis / nullif(major_axis, 0)) AS roundness,
        regr_slope(x, tick) FILTER (WHERE fitted) AS step_x,
        regr_slope(y, tick) FILTER (WHERE fitted) AS step_y,
        regr_slope(x, time_s) FILTER (WHERE fitted) AS velocity_x,
        regr_slope(y, time_s) FILTER (WHERE fitted) AS velocity_y,
        sqrt(power(max(x) - min(x), 2) + power(max(y) - min(y), 2)) AS travel_px
    FROM marked
    GROUP BY video, track
),

sized AS (
    SELECT *, 2 * sqrt(area_px / pi()) AS diameter_px FROM measured
)

SELECT
    sized.video,
    track,
    CASE
        WHEN sightings < 3 THEN 'short'
        WHEN travel_px < greatest(2, diameter_px / 4) THEN 'still'
        ELSE 'fragment'
    END AS status,
    diameter_px * mm_per_px AS diameter_mm,
    pi() / 6 * power(diameter_px * mm_per_px, 3) AS volume_mm3,
    sqrt(power(velocity_x, 2) + power(velocity_y, 2)) * mm_per_px / 1000 AS speed_m_s,
    degrees(atan2(0 - step_y, step_x)) AS angle_deg,
    diameter_px,
    sqrt(power(step_x, 2) + power(step_y, 2)) AS speed_px_frame,
    roundness,
    sightings,
    clean_sightings,
    first_frame,
    last_frame,
    first_time_s,
    mean_x,
    mean_y
FROM sized
JOIN videos ON videos.video = sized.video
