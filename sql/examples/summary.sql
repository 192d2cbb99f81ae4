-- For each shot: how many fragments, how large, how fast, and whether to trust that.
SELECT
    video,
    fragments,
    round(volume_mm3, 1) AS volume_mm3,
    round(volume_d50_mm, 2) AS volume_d50_mm,
    round(mean_speed_m_s, 1) AS mean_speed_m_s,
    round(pellet_share, 2) AS pellet_share,
    unlabelled_frames,
    quality,
    problems
FROM shots
ORDER BY video
