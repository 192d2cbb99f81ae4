// The page for a column of boxes in infrared videos. A hot spot is one box in one frame, an event is a chain of hot
// spots over time, and shift is how a campaign differs from the model's training videos.

/**
 * @typedef {object} BoxedFrame
 * @property {string} video
 * @property {number} frame
 * @property {number} width
 * @property {number} height
 * @property {string} jpeg In base64.
 * @property {Box[]} boxes
 */

/**
 * A frame with those of its boxes that reach the score.
 * @param {BoxedFrame} frame @param {number} minScore
 */
function boxedPicture({ video, frame, width, height, jpeg, boxes }, minScore) {
  const letter = Math.max(width, height) / 36;
  const shapes = boxes
    .filter(({ score }) => (score ?? 1) >= minScore)
    .map((box) => {
      const [x, y, right, bottom] = box.edges;
      const place = x > width * 0.6 ? { x: right, "text-anchor": "end" } : { x };
      return svg(
        "g",
        { style: `--colour: ${classColour(box.class)}` },
        svg("rect", { x, y, width: right - x, height: bottom - y }),
        svg(
          "text",
          { ...place, y: y > 1.3 * letter ? y - 0.3 * letter : bottom + letter, "font-size": letter },
          boxCaption(box),
        ),
      );
    });
  const image = svg("image", { href: `data:image/jpeg;base64,${jpeg}`, width, height });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" }, image, ...shapes);
  return html("figure", { class: "card" }, picture, html("figcaption", {}, `${video}, frame ${frame}`));
}

/** Shows all frames with their boxes. @param {BoxedFrame[]} frames @param {number} minScore */
function showGallery(frames, minScore) {
  const pictures = frames.map((frame) => boxedPicture(frame, minScore));
  byId("gallery").replaceChildren(...(pictures.length ? pictures : [emptyNote("This report holds no frames.")]));
  byId("score-shown").textContent = minScore.toFixed(2);
}

/** @type {Column[]} */
const CLASS_COLUMNS = [
  { key: "class", heading: "Class" },
  { key: "events", heading: "Events", format: whole },
  { key: "hot_spots", heading: "Hot spots", format: whole },
  { key: "ufos", heading: "UFOs", format: whole },
  { key: "peak_c", heading: "Peak", unit: "°C", format: figure },
];

/** @type {Column[]} */
const SHIFT_COLUMNS = [
  { key: "campaign", heading: "Campaign" },
  { key: "statistic", heading: "Statistic" },
  { key: "moved", heading: "Moved", format: yes },
  { key: "value", heading: "Value", format: figure },
  { key: "reference_value", heading: "Reference", format: figure },
  { key: "distance", heading: "Distance", format: figure },
  { key: "p_value", heading: "p-value", format: probability },
  { key: "videos", heading: "Videos", format: whole },
  { key: "reference_campaign", heading: "Compared with" },
];

/** Adds a table to a section, unless it has no rows. @param {Column[]} columns @param {() => string} sql */
function showRows(id, title, columns, items, sql) {
  const table = (rows) =>
    tableOf(
      columns.map((column) => column.key),
      rows,
    );
  const rowClass = (row) => (row.moved ? "withheld" : null);
  if (items.length)
    byId(`${id}-section`).append(dataTable({ id, title, columns, items, rowClass, saved: { table, sql } }));
}

function classSql() {
  const fields =
    "count(*) AS events, sum(hot_spots) AS hot_spots, count(*) FILTER (WHERE is_ufo) AS ufos, max(peak_c) AS peak_c";
  return `SELECT class, ${fields}\nFROM ${viewOf("events")}${whereSql(scopeSql("video", null))}\nGROUP BY class\nORDER BY class`;
}

/** The query for the shifts of the campaigns that these rows have. */
function shiftSql(rows) {
  const campaigns = [...new Set(rows.map((row) => row.campaign))];
  const conditions = campaigns.map((name) => (name == null ? "campaign IS NULL" : `campaign = ${literal(name)}`));
  const fields = SHIFT_COLUMNS.map((column) => quoted(column.key)).join(", ");
  return `SELECT ${fields}\nFROM ${viewOf("shift")}\nWHERE ${conditions.join(" OR ")}`;
}

function showEventReport(report) {
  const { made, predicate, by, classes, shift, frames, least_score } = report;
  Object.assign(lake, { version: made.lake_version, made, predicate, by, events: rowsOf(report.events) });
  lake.setShots(report.videos, report.shots);
  const title = lake.shots.length === 1 ? lake.shots[0].video : counted(lake.shots.length, "film");
  const total = (key) => whole(sum(classes.map((row) => row[key])));
  const [hottest] = lake.events;
  const moved = new Set(
    shift.rows.filter((row) => row.moved).map((row) => row.campaign ?? "the videos with no campaign"),
  );
  const warnings = [
    ...report.warnings,
    ...(moved.size ? [`Unlike what the model learned from: ${[...moved].join(", ")}.`] : []),
  ];

  document.title = `${title} · framelake report`;
  byId("title").textContent = title;
  byId("headline").append(
    tile("events", "Events", total("events"), "", `of boxes that score ${least_score} or more`),
    tile("hot_spots", "Hot spots", total("hot_spots"), "", null),
    tile("ufos", "UFOs", total("ufos"), "", null),
    tile(
      "peak",
      "Hottest",
      figure(hottest?.peak_c ?? hottest?.peak),
      hottest?.peak_c == null ? "counts" : "°C",
      hottest?.video,
    ),
  );
  byId("provenance").append(...provenance(made));
  byId("warnings").append(...shotWarnings(report.outdated), ...warnings.map((warning) => html("li", {}, warning)));
  showRows("classes", "Classes", CLASS_COLUMNS, classes, classSql);
  showRows("shift", "Shift", SHIFT_COLUMNS, shift.rows, () => shiftSql(shift.rows));
  if (!shift.rows.length) byId("shift-note").textContent = shift.note ?? "The model has seen all these films.";
  byId("least-score").value = least_score;
  byId("least-score").addEventListener("input", ({ target }) => showGallery(frames, target.valueAsNumber));
  showGallery(frames, least_score);
  new Distributions(byId("distributions"));
  new ShotTable(byId("shot-table"), true);
  view.announce("lake");
}

showEventReport(JSON.parse(byId("data").textContent));
