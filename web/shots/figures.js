// The figures of a shot as the pages name and format them, and the SQL that gives them.

/**
 * Each figure's key, heading, unit, format and meaning.
 * @type {[string, string, string, Column["format"], string][]}
 */
const FIGURES = [
  ["fragments", "Fragments", "", whole, "Tracks with the status of a fragment"],
  ["volume_mm3", "Volume", "mm³", figure, "The fragments' total volume, as estimated from their shapes"],
  ["mass_mg", "Mass", "mg", figure, "The fragments' total volume times the sheet's density"],
  ["pellet_share", "Share of pellet", "", percent, "The fragments' volume over the pellet's"],
  ["d50_mm", "Median size", "mm", figure, "Half of the fragments have a smaller diameter"],
  ["volume_d50_mm", "Median size by volume", "mm", figure, "Half of the volume is in fragments of smaller diameter"],
  ["d32_mm", "D32", "mm", figure, "The Sauter mean diameter"],
  ["mean_speed_m_s", "Mean speed", "m/s", figure, "The fragments' mean speed in the plane of the image"],
  ["speed_spread_m_s", "Speed spread", "m/s", figure, "The standard deviation of the fragments' speeds"],
  ["mean_angle_deg", "Mean direction", "degrees", figure, "0 is to the right, and 90 is up"],
  ["spray_angle_deg", "Spray angle", "degrees", figure, "The angle that holds the middle 90% of the directions"],
  ["parks_beta_per_mm", "Parks β", "per mm", figure, "The fitted parameter of Parks' size distribution"],
  ["parks_p_value", "Parks fit", "p-value", probability, "A small value says that the sizes do not follow the fit"],
  ["d50_px", "Median size", "px", figure, "Half of the fragments have a smaller diameter"],
  ["volume_d50_px", "Median size by volume", "px", figure, "Half of the volume is in fragments of smaller diameter"],
  ["mean_speed_px_frame", "Mean speed", "px/frame", figure, "The fragments' mean speed in the plane of the image"],
  ["used_frames", "Used", "frames", whole, "Frames that the figures rest on"],
  ["unlabelled_frames", "Unlabelled", "frames", whole, "Frames that have no mask"],
  ["excluded_frames", "Excluded", "frames", whole, "Frames that a user left out"],
  ["outside_window_frames", "Outside window", "frames", whole, "Frames before or after the chosen window"],
  ["corrected_frames", "Corrected", "frames", whole, "Frames whose mask a user replaced"],
  ["untracked_share", "On no track", "of mask", percent, "The share of mask area that is on no track"],
  ["fragment_share", "Fragment", "of mask", percent, "The share of mask area on fragments' tracks"],
  ["still_share", "Still", "of mask", percent, "The share of mask area on tracks that do not move"],
  ["dust_share", "Dust", "of mask", percent, "The share of mask area on tracks taken for dust"],
  ["merged_share", "Merged", "of mask", percent, "The share of mask area on tracks of merged blobs"],
  ["short_share", "Short", "of mask", percent, "The share of mask area on tracks too short to measure"],
  ["mid_view_starts", "Mid-view starts", "tracks", whole, "Tracks that start in mid-view, as broken tracks do"],
  ["largest_share", "Largest fragment", "of volume", percent, "The largest fragment's share of the volume"],
  ["estimated_share", "Size estimated", "of volume", percent, "The share of volume in fragments never seen clean"],
  ["half_pixel_volume_change", "Half a pixel", "of volume", percent, "The change if every edge moved out by 0.5 px"],
  ["events", "Events", "", whole, "Hot spots that were followed from frame to frame"],
  ["hot_spots", "Hot spots", "", whole, "Boxes that score 0.5 or more"],
  ["ufos", "UFOs", "", whole, "Events that move by more than twice their length"],
  ["peak_c", "Peak", "°C", figure, "The highest temperature in any hot spot"],
  ["peak", "Peak", "counts", whole, "The highest count in any hot spot"],
];

/** The columns with the bounds of the 95% interval, for the figures that have one. */
const INTERVALS = {
  volume_mm3: ["volume_low_mm3", "volume_high_mm3"],
  d50_mm: ["d50_low_mm", "d50_high_mm"],
  volume_d50_mm: ["volume_d50_low_mm", "volume_d50_high_mm"],
  mean_speed_m_s: ["mean_speed_low_m_s", "mean_speed_high_m_s"],
};

/** The columns of `videos` that describe the file, and not the experiment. */
const FILE_FACTS = [
  "video",
  "frames",
  "width",
  "height",
  "channels",
  "bit_depth",
  "fps",
  "fps_source",
  "mm_per_px",
  "source",
  "value_per_count",
  "value_at_zero",
  "celsius_per_count",
  "celsius_at_zero",
  "planck_r",
  "planck_b",
  "planck_f",
  "planck_o",
];
/** The columns of `videos` that say what to measure. */
const DECISION_FACTS = [
  "roi",
  "window_start",
  "window_end",
  "exclude_frames",
  "min_diameter_px",
  "reject_tracks",
  "accept_shot",
];

/** A figure's 95% interval as text, if it has one. @param {Shot} shot @param {string} key */
const intervalOf = (shot, key) => INTERVALS[key] && interval(...INTERVALS[key].map((bound) => shot[bound]));

/** @type {Column[]} */
const COLUMNS = FIGURES.map(([key, heading, unit, format, meaning]) => {
  const extra = (shot) => intervalOf(shot, key) && html("small", {}, ` (${intervalOf(shot, key)})`);
  return { key, heading, unit, format, meaning, extra };
});

/** A column's heading with its unit. @param {Column} column */
const labelOf = ({ heading, unit }) => (unit ? `${heading} (${unit})` : heading);

/** The names of the columns of the shots' own rows. */
const figureNames = () => Object.keys(lake.shots[0] ?? {}).filter((key) => key !== "facts");

/** The named figures, and then each other number of `shots` under its name in SQL. @returns {Column[]} */
function figureColumns() {
  const isOther = (key) =>
    !COLUMNS.some((column) => column.key === key) && lake.shots.some((shot) => typeof shot[key] === "number");
  return [
    ...COLUMNS,
    ...figureNames()
      .filter(isOther)
      .map((key) => ({ key, heading: key, format: figure })),
  ];
}

/** The columns of `videos` that any video has a value in, with the sheet's first. */
function factNames() {
  const names = Object.keys(lake.shots[0]?.facts ?? {}).filter((name) =>
    lake.shots.some((shot) => shot.facts[name] != null),
  );
  const rank = (name) => (FILE_FACTS.includes(name) ? 1 : DECISION_FACTS.includes(name) ? 2 : 0);
  return names.sort((a, b) => rank(a) - rank(b));
}

/** The columns of `videos` that describe the experiment. */
const sheetNames = () => factNames().filter((name) => !FILE_FACTS.includes(name) && !DECISION_FACTS.includes(name));

/** The name of a column of `videos` in a saved file, where it must not be taken for a figure. @param {string} name */
const savedFactName = (name) => (name !== "video" && name in (lake.shots[0] ?? {}) ? `videos.${name}` : name);

/** The table with a row of figures for each video: `shots`, or the sums of the video's events. */
function shotTableSql() {
  if (!lake.made.holds_boxes) return viewOf("shots");
  return `(
    SELECT
        l.video,
        count(e.event) AS events,
        coalesce(sum(e.hot_spots), 0) AS hot_spots,
        count(*) FILTER (WHERE e.is_ufo) AS ufos,
        max(e.peak_c) AS peak_c,
        max(e.peak) AS peak,
        l.unlabelled_frames
    FROM (SELECT video, count(*) - count(${quoted(lake.made.column)}) AS unlabelled_frames FROM frames GROUP BY video) AS l
    LEFT JOIN ${viewOf("events")} AS e ON e.video = l.video
    GROUP BY l.video, l.unlabelled_frames
)`;
}

/**
 * The query for columns of `videos` beside figures.
 * @param {string[]} facts @param {string[]} figures @param {string[]} conditions @param {?string[]} videos
 */
function shotSql(facts, figures, conditions, videos) {
  const fact = (name) => `v.${quoted(name)}${savedFactName(name) === name ? "" : ` AS ${quoted(savedFactName(name))}`}`;
  const fields = [...facts.map(fact), ...figures.map((key) => `s.${key}`)].join(", ");
  const join = figures.length ? `\nJOIN ${shotTableSql()} AS s ON s.video = v.video` : "";
  // A report on boxes has only the videos with labels.
  const labelled = lake.made?.holds_boxes && !lake.source ? ["s.unlabelled_frames < v.frames"] : [];
  const where = whereSql([...conditions, ...labelled, ...scopeSql("v.video", videos)]);
  return `SELECT ${fields}\nFROM videos AS v${join}${where}\nORDER BY v.video`;
}
