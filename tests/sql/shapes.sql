-- One query a line. Each must give the same rows on a cluster as in one process.

-- Limits
SELECT count(*) FROM (SELECT video FROM videos LIMIT 1)
SELECT video FROM videos LIMIT 2 OFFSET 1
SELECT * FROM (VALUES (1), (2), (3)) LIMIT 2
SELECT count(*) FROM frames JOIN (SELECT video FROM videos LIMIT 1) USING (video)
SELECT count(*) FROM (SELECT frame FROM frames LIMIT 1500)
SELECT count(*) FROM (SELECT frame FROM frames WHERE n > 4 LIMIT 20 OFFSET 5)
SELECT count(*) FROM (SELECT DISTINCT n FROM frames LIMIT 4)
SELECT count(*) FROM (SELECT video FROM videos UNION ALL SELECT video FROM frames LIMIT 6)
SELECT count(*) FROM (SELECT frame FROM frames JOIN videos USING (video) LIMIT 9)
SELECT video, frame FROM frames ORDER BY n DESC, video, frame LIMIT 5 OFFSET 3
SELECT n, max(frame) m FROM frames GROUP BY n ORDER BY m DESC LIMIT 3

-- Joins with no equality
SELECT low, count(*), count(n) FROM (VALUES (0, 2), (2, 7), (40, 80)) bins(low, high) LEFT JOIN frames ON n >= low AND n < high GROUP BY 1
SELECT low, count(*) FROM frames RIGHT JOIN (VALUES (5), (5000)) bins(low) ON frame > low GROUP BY 1
SELECT low, count(*) FROM frames LEFT JOIN (VALUES (5), (5000)) bins(low) ON frame > low GROUP BY 1
SELECT low, count(*) FROM (VALUES (5), (5000)) bins(low) FULL JOIN frames ON frame > low GROUP BY 1
SELECT video FROM videos v WHERE NOT EXISTS (SELECT 1 FROM frames f WHERE f.frame > v.frames)
SELECT video FROM videos v WHERE EXISTS (SELECT 1 FROM frames f WHERE f.frame > v.frames)
SELECT video FROM videos v WHERE fps = 10 OR EXISTS (SELECT 1 FROM frames f WHERE f.frame > v.frames * 100)
SELECT video FROM videos WHERE frames > ALL (SELECT frame FROM frames)
SELECT count(*) FROM videos, frames

-- Joins on equality
SELECT v.video, count(frame) FROM videos v LEFT JOIN frames f ON v.video = f.video AND frame > 30 GROUP BY 1
SELECT fps, count(*) FROM frames f LEFT JOIN videos v ON v.video = f.video AND fps > 10 GROUP BY 1
SELECT count(*), count(fps), count(frame) FROM videos FULL JOIN frames ON frames = frame + 2000
SELECT sum(a.n * b.n) FROM frames a JOIN frames b ON a.video = b.video AND a.frame = b.frame + 1
SELECT video FROM videos WHERE frames IN (SELECT frame FROM frames)
SELECT video FROM videos WHERE frames NOT IN (SELECT frame FROM frames)
SELECT video FROM videos WHERE fps = 20 OR frames IN (SELECT n FROM frames)
SELECT count(*) FROM frames WHERE frame NOT IN (SELECT n FROM frames)
SELECT count(*) FROM frames WHERE n NOT IN (SELECT frames FROM videos)
SELECT count(*) FROM frames WHERE frame NOT IN (SELECT frames FROM videos UNION ALL SELECT NULL)
SELECT video, (SELECT count(*) FROM frames f WHERE f.video = v.video AND frame > 5) FROM videos v
SELECT video, frames - (SELECT max(frame) FROM frames) FROM videos
SELECT a.video, b.total FROM (SELECT v.video FROM videos v LEFT JOIN frames ON frame > frames * 40) a JOIN (SELECT video, sum(n) total FROM frames GROUP BY 1) b USING (video)

-- Sets, groups and windows
SELECT n FROM frames EXCEPT SELECT frames FROM videos
SELECT n FROM frames INTERSECT SELECT frames FROM videos
SELECT n FROM frames UNION SELECT frames FROM videos
SELECT video, count(*) FROM frames GROUP BY 1 UNION ALL SELECT video, max(frames) FROM videos GROUP BY 1
SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT count(*) FROM videos
SELECT frames FROM videos UNION ALL SELECT frame FROM frames WHERE false
SELECT count(*), sum(n), min(video) FROM frames WHERE frame < 0
SELECT video, count(DISTINCT n), median(n), percentile_cont(0.2) WITHIN GROUP (ORDER BY frame) FROM frames GROUP BY 1
SELECT video, n % 2, count(*) FILTER (WHERE frame > 2) FROM frames GROUP BY ROLLUP (video, n % 2)
SELECT DISTINCT ON (video) video, frame FROM frames ORDER BY video, frame DESC
SELECT video, first_value(n ORDER BY frame DESC), md5(string_agg(CAST(n AS TEXT), '' ORDER BY frame)) FROM frames GROUP BY 1
SELECT video, frame, lag(n) OVER (PARTITION BY video ORDER BY frame), sum(n) OVER (ORDER BY video, frame) FROM frames
SELECT video, frame, rank() OVER (ORDER BY n), count(*) OVER (), sum(n) OVER (PARTITION BY video ORDER BY frame ROWS 2 PRECEDING) FROM frames
SELECT video, frame, count(DISTINCT n) OVER (PARTITION BY video) FROM frames
SELECT video, frame FROM frames QUALIFY row_number() OVER (PARTITION BY video ORDER BY frame DESC) <= 2
SELECT video, unnest([frames, 1]) FROM videos
SELECT video, frame, unnest(nullif(s, named_struct('a', CAST(1 AS BIGINT)))), nullif(s, s)['a'] FROM (SELECT *, named_struct('a', frame) AS s FROM frames)
SELECT video, first_value(n ORDER BY frame) IGNORE NULLS, last_value(frame ORDER BY n NULLS FIRST, frame), sum(DISTINCT n) FROM frames GROUP BY 1
SELECT video, frame, avg(n) OVER (PARTITION BY video ORDER BY frame RANGE BETWEEN 3 PRECEDING AND 1 FOLLOWING), ntile(3) OVER (ORDER BY video, frame) FROM frames
SELECT video, frame, lead(n, 2, -1) OVER (PARTITION BY video ORDER BY frame DESC), last_value(n) OVER (PARTITION BY video ORDER BY frame) FROM frames
SELECT video, frame, sum(n) OVER (PARTITION BY video ORDER BY frame), sum(n) OVER (PARTITION BY video ORDER BY frame DESC) FROM frames
SELECT video, array_agg(DISTINCT n ORDER BY n DESC), round(stddev(n), 9), round(corr(n, frame), 9) FROM frames GROUP BY 1 HAVING count(*) > 3
SELECT count(*) FROM frames a JOIN frames b ON (a.n IS NOT DISTINCT FROM b.n) AND a.frame = b.frame
SELECT n FROM frames EXCEPT ALL SELECT frames FROM videos
SELECT video, frame, n IN (1, NULL), TRY_CAST(video AS INT) AS number, video ILIKE 'V1', video ~ '[02]', round(time_s, 3) FROM frames

-- Mixtures
SELECT count(*) FROM (SELECT * FROM frames LIMIT 5) UNION ALL SELECT count(*) FROM frames UNION ALL SELECT max(frames) FROM videos
SELECT count(*) FROM (SELECT DISTINCT n FROM frames) UNION ALL SELECT count(n) FROM frames UNION ALL SELECT frame FROM frames WHERE frame = 2
SELECT count(*) FROM (SELECT frame FROM frames ORDER BY n LIMIT 5) UNION ALL SELECT frames FROM videos
(SELECT video FROM videos LIMIT 1) UNION ALL (SELECT video FROM frames ORDER BY video DESC LIMIT 2) UNION ALL SELECT 'x'
SELECT count(*) FROM (SELECT frame FROM frames LIMIT 30) a LEFT JOIN (SELECT frames FROM videos) b ON frame > frames
SELECT count(*) FROM frames a LEFT JOIN (SELECT n FROM frames WHERE frame < 3) b ON a.n < b.n - 6
SELECT count(*) FROM (SELECT n FROM frames GROUP BY n) a FULL JOIN (SELECT frame FROM frames WHERE frame < 3 GROUP BY 1) b ON a.n < b.frame
SELECT count(*) FROM (SELECT n FROM frames GROUP BY n) a LEFT JOIN videos b ON a.n = b.frames
SELECT count(*) FROM videos b RIGHT JOIN (SELECT n FROM frames) a ON a.n = b.frames
SELECT count(*) FROM videos WHERE video NOT IN (SELECT video FROM frames WHERE frame > 10)
SELECT * FROM (SELECT video, count(*) c FROM frames GROUP BY 1) a LEFT JOIN (SELECT video, count(*) d FROM frames WHERE frame > 10 GROUP BY 1) b USING (video)
SELECT v.video, count(x.n) FROM videos v LEFT JOIN (SELECT * FROM frames UNION ALL SELECT * FROM frames) x ON x.frame > v.frames GROUP BY 1
SELECT * FROM (SELECT v.video FROM videos v LEFT JOIN frames ON frame > frames * 650 UNION ALL SELECT video FROM videos)
SELECT video, frame FROM frames ORDER BY frame DESC, video
SELECT sum(frame) FROM (SELECT frame FROM frames ORDER BY frame DESC LIMIT 10 OFFSET 7)
SELECT (SELECT frame FROM frames WHERE frame > 99999), (SELECT count(*) FROM videos)
SELECT count(*) FROM frames WHERE n > (SELECT avg(n) FROM frames) AND frame < (SELECT max(frames) / 2 FROM videos)
SELECT * FROM runs WHERE false
SELECT frames_computed FROM runs ORDER BY version DESC LIMIT 1

-- The catalogue
DESCRIBE frames
SHOW TABLES
CREATE VIEW v AS SELECT * FROM frames WHERE n = 1; SELECT count(*) FROM v
