-- One row for each region of each mask.
SELECT
    video,
    frame,
    tick,
    time_s,
    found['region'] AS region,
    found['class'] AS class,
    found['x'] AS x,
    found['y'] AS y,
    found['area'] AS area,
    found['box_x'] AS box_x,
    found['box_y'] AS box_y,
    found['box_width'] AS box_width,
    found['box_height'] AS box_height,
    found['equivalent_diameter'] AS equivalent_diameter,
    found['major_axis'] AS major_axis,
    found['minor_axis'] AS minor_axis,
    found['orientation'] AS orientation,
    found['touches_border'] AS touches_border
FROM (SELECT video, frame, tick, time_s, unnest(mask_regions(cell)) AS found FROM cells)
