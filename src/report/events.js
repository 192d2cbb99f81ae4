// The page for a column of boxes in infrared videos. A hot spot is one box in one frame, an event is a chain of hot
// spots over time, and shift is how a campaign differs from the model's training videos.

/**
 * @typedef {object} BoxedFrame
 * @property {string} video
 * @property {number} frame
 * @property {number} width
 * @property {number} height
 * @property {string} jpeg In base64.
 * @property {{class: string, score: ?number, edges: number[]}[]} boxes From the frame's top left corner.
 */

const CLASS_COLOURS = ["orange", "sky", "green", "yellow", "vermilion", "purple", "blue"];

/** @param {boolean} value */
const yes = (value) => (value ? "yes" : "no");

/** @param {?number} value */
const seconds = (value) => (value == null ? MISSING : value.toFixed(3));

/**
 * Fills a sortable table, and hides it if it has no rows.
 * @param {string} id @param {Record<string, any>[]} items
 * @param {[string, string, ((value: any) => string)?][]} columns Each with its key, heading and format, or none for text.
 */
function showRows(id, items, columns) {
  const headings = columns.map(([key, heading, format]) => {
    const button = html("button", { type: "button" }, html("span", {}, heading));
    return { value: (item) => item[key], element: html("th", { scope: "col", class: format ? null : "text" }, button) };
  });
  const rows = items.map((item) => {
    const cells = columns.map(([key, , format]) => {
      return html("td", { "data-key": key, class: format ? null : "text" }, format?.(item[key]) ?? item[key] ?? MISSING);
    });
    return { item, element: html("tr", { class: item.moved ? "partial" : null }, ...cells) };
  });
  fillSortable(byId(id), headings, rows);
  byId(id).parentElement.hidden = !items.length;
}

/**
 * A frame with those of its boxes that reach the score.
 * @param {BoxedFrame} frame @param {string[]} classes @param {number} minScore
 */
function boxedPicture({ video, frame, width, height, jpeg, boxes }, classes, minScore) {
  const letter = Math.max(width, height) / 36;
  const shapes = boxes.filter(({ score }) => (score ?? 1) >= minScore).map((box) => {
    const [x, y, right, bottom] = box.edges;
    const caption = box.score == null ? box.class : `${box.class} ${box.score.toFixed(2)}`;
    const colour = CLASS_COLOURS[classes.indexOf(box.class) % CLASS_COLOURS.length];
    const place = x > width * 0.6 ? { x: right, "text-anchor": "end" } : { x };
    return svg(
      "g",
      { style: `--colour: var(--${colour})` },
      svg("rect", { x, y, width: right - x, height: bottom - y }),
      svg("text", { ...place, y: y > 1.3 * letter ? y - 0.3 * letter : bottom + letter, "font-size": letter }, caption),
    );
  });
  const image = svg("image", { href: `data:image/jpeg;base64,${jpeg}`, width, height });
  const picture = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img" }, image, ...shapes);
  return html("figure", { class: "card" }, picture, html("figcaption", {}, `${video}, frame ${frame}`));
}

/** Shows all frames with their boxes. @param {BoxedFrame[]} frames @param {number} minScore */
function showGallery(frames, minScore) {
  const classes = [...new Set(frames.flatMap(({ boxes }) => boxes.map((box) => box.class)))].sort();
  const pictures = frames.map((frame) => boxedPicture(frame, classes, minScore));
  byId("gallery").replaceChildren(...(pictures.length ? pictures : [emptyNote("This report holds no frames.")]));
  byId("score-shown").textContent = minScore.toFixed(2);
}

const data = JSON.parse(byId("data").textContent);
/** A column's sum over all classes. @param {string} key */
const total = (key) => sum(data.classes.map((row) => row[key]));
const hottest = data.events[0];
const moved = data.shift.rows.filter((row) => row.moved).map((row) => row.campaign ?? "the videos with no campaign");

document.title = `${data.title} · framelake report`;
byId("title").textContent = data.title;
byId("headline").append(
  tile("events", "Events", whole(total("events")), "", `of boxes that score ${data.least_score} or more`),
  tile("hot_spots", "Hot spots", whole(total("hot_spots")), "", null),
  tile("ufos", "UFOs", whole(total("ufos")), "", null),
  tile("peak", "Hottest", figure(hottest?.peak_c ?? hottest?.peak), hottest?.peak_c == null ? "counts" : "°C", hottest?.video),
);
byId("provenance").append(...provenance(data.made));
if (moved.length) data.warnings.push(`Unlike what the model learned from: ${[...new Set(moved)].join(", ")}.`);
byId("warnings").append(...data.warnings.map((warning) => html("li", {}, warning)));

showRows("classes", data.classes, [
  ["class", "Class"],
  ["events", "Events", whole],
  ["hot_spots", "Hot spots", whole],
  ["ufos", "UFOs", whole],
  ["peak_c", "Peak, °C", figure],
]);
showRows("shift", data.shift.rows, [
  ["campaign", "Campaign"],
  ["statistic", "Statistic"],
  ["moved", "Moved", yes],
  ["value", "Value", figure],
  ["reference_value", "Reference", figure],
  ["distance", "Distance", figure],
  ["p_value", "p-value", probability],
  ["videos", "Videos", whole],
  ["reference_campaign", "Compared with"],
]);
if (!data.shift.rows.length) byId("shift-note").textContent = data.shift.note ?? "The model has seen all these films.";
showRows("events", data.events, [
  ["video", "Video"],
  ["event", "Event", String],
  ["class", "Class"],
  ["is_ufo", "UFO", yes],
  ["first_frame", "First frame", whole],
  ["last_frame", "Last frame", whole],
  ["start_s", "Start, s", seconds],
  ["duration_s", "Duration, s", seconds],
  ["peak_c", "Peak, °C", figure],
  ["peak", "Peak, counts", whole],
  ["peak_s", "Peak at, s", seconds],
  ["mean_area", "Area, px", figure],
  ["travel_px", "Travel, px", figure],
  ["score", "Score", figure],
]);
byId("events-note").textContent = `The hottest ${whole(data.events.length)} of ${whole(total("events"))}.`;

byId("least-score").value = data.least_score;
byId("least-score").addEventListener("input", ({ target }) => showGallery(data.frames, target.valueAsNumber));
showGallery(data.frames, data.least_score);
