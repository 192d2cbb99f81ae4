-- How the results from the column `mask` differ from those from `truth`, in percent. Put your two
-- models' columns here. Masks can overlap well and still give other numbers, so both are shown.
WITH overlap AS (
    SELECT video, avg(mask_iou(mask, truth)) AS iou
    FROM frames
    WHERE mask_area(mask_union(mask, truth)) > 0
    GROUP BY video
)

SELECT
    a.video,
    round(iou, 3) AS mean_iou,
    round(100.0 * a.fragments / nullif(b.fragments, 0) - 100, 1) AS fragments,
    round(100 * a.volume_mm3 / nullif(b.volume_mm3, 0) - 100, 1) AS volume,
    round(100 * a.volume_d50_mm / b.volume_d50_mm - 100, 1) AS volume_d50,
    round(100 * a.mean_speed_m_s / b.mean_speed_m_s - 100, 1) AS mean_speed,
    -- A difference in volume below this could come from where each model draws an edge.
    round(100 * b.half_pixel_volume_change, 1) AS volume_for_half_a_pixel
FROM shots('mask') AS a
JOIN shots('truth') AS b ON a.video = b.video
LEFT JOIN overlap ON overlap.video = a.video
ORDER BY a.video
