-- One row for each box, whatever its score.
SELECT
    video,
    frame,
    tick,
    time_s,
    found['class'] AS class,
    found['score'] AS score,
    found['box_x'] + found['box_width'] / 2 - 0.5 AS x,
    found['box_y'] + found['box_height'] / 2 - 0.5 AS y,
    found['box_x'] AS box_x,
    found['box_y'] AS box_y,
    found['box_width'] AS box_width,
    found['box_height'] AS box_height,
    found['area'] AS area,
    found['crowd'] AS crowd,
    found['mask'] AS mask
FROM (SELECT video, frame, tick, time_s, unnest(cell) AS found FROM cells)
