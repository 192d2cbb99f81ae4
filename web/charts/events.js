// The charts and the table of thermal events. A hot spot is one box in one infrared frame, and an event is a chain of hot
// spots over time.

/** The chart of all events has a point for at most this many, the hottest first. */
const MAX_EVENT_POINTS = 2000;

/** @param {boolean} value */
const yes = (value) => (value ? "yes" : "no");

/** @param {?number} value */
const seconds = (value) => (value == null ? MISSING : value.toFixed(3));

/** @type {Column[]} */
const EVENT_COLUMNS = [
  { key: "video", heading: "Video", content: (row, text) => videoLink(text, row.video, row.peak_frame, row.event) },
  { key: "event", heading: "Event", format: String },
  { key: "class", heading: "Class" },
  { key: "is_ufo", heading: "UFO", format: yes },
  { key: "first_frame", heading: "First frame", format: whole },
  { key: "last_frame", heading: "Last frame", format: whole },
  { key: "start_s", heading: "Start", unit: "s", format: seconds },
  { key: "duration_s", heading: "Duration", unit: "s", format: seconds },
  { key: "peak_c", heading: "Peak", unit: "°C", format: figure },
  { key: "peak", heading: "Peak", unit: "counts", format: whole },
  { key: "peak_s", heading: "Peak at", unit: "s", format: seconds },
  { key: "mean_area", heading: "Area", unit: "px", format: figure },
  { key: "travel_px", heading: "Travel", unit: "px", format: figure },
  { key: "score", heading: "Score", format: figure },
];

/** The query for these columns of the events of some videos. @param {string[]} names @param {?string[]} videos */
function eventSql(names, videos) {
  const from = `FROM ${viewOf("events")}${whereSql(scopeSql("video", videos))}`;
  return `SELECT ${names.join(", ")}\n${from}\nORDER BY peak_c DESC NULLS LAST, peak DESC NULLS LAST`;
}

/** A note if the page has only the hottest of the events. */
function eventLimitNote() {
  const total = sum(lake.shots.map((shot) => shot.events));
  if (total === lake.events.length) return "";
  return `This page and its CSV have only the hottest ${whole(lake.events.length)} of ${whole(total)} events. The SQL gives all.`;
}

/** @param {object[]} events @param {?string[]} videos */
function eventTable(events, videos) {
  const names = Object.keys(events[0] ?? { video: null });
  const saved = { table: (rows) => tableOf(names, rows), sql: () => eventSql(names, videos) };
  const table = dataTable({ id: "events", title: "Events", columns: EVENT_COLUMNS, items: events, saved });
  return html("div", {}, html("p", { class: "notes" }, eventLimitNote()), table);
}

/** Each event's peak against its duration. @param {object[]} events @param {?string[]} videos */
function eventScatterCard(events, videos) {
  const card = { id: "peak-against-duration", title: "Events" };
  const inCelsius = events.some((event) => event.peak_c != null);
  const inSeconds = events.every((event) => event.duration_s != null);
  const peak = inCelsius ? "peak_c" : "peak";
  const duration = inSeconds ? "duration_s" : "hot_spots";
  const points = events.filter((event) => event[peak] != null).slice(0, MAX_EVENT_POINTS);
  if (!points.length) return chartCard({ ...card, plot: null });
  const classes = [...new Set(points.map((event) => event.class))].sort();
  const style = (name) => ({ fill: classColour(name), "fill-opacity": 0.75, stroke: INK, "stroke-width": 0.4 });
  const plot = new Plot(
    linearAxis(inSeconds ? "Duration (s)" : "Hot spots", [0, ...points.map((event) => event[duration])]),
    linearAxis(
      inCelsius ? "Peak (°C)" : "Peak (counts)",
      points.map((event) => event[peak]),
    ),
    classes.slice(0, COLOURS.length).map((name) => [pointKey(style(name)), name]),
  );
  for (const event of points.toSorted((a, b) => a[duration] - b[duration])) {
    const place = { cx: plot.x(event[duration]), cy: plot.y(event[peak]), r: points.length > 300 ? 2 : 3.5 };
    const label = `${event.video}, event ${event.event}: ${event.class}, peak ${figure(event[peak])}`;
    const open = lake.source && (() => openVideo(event.video, event.peak_frame, event.event));
    plot.addTarget(svg("circle", { class: "point", ...place, ...style(event.class) }), label, open);
  }
  const names = ["video", "event", "class", duration, peak];
  const note =
    points.length < events.length ? `The hottest ${whole(points.length)} that have a peak` : "One point per event";
  return chartCard({ ...card, note, plot, table: () => tableOf(names, events), sql: () => eventSql(names, videos) });
}

/** One event's temperature against time. A click on a point goes to its frame. @param {EventDetail} event */
function temperatureCard({ video, event, spots }) {
  const card = { id: "temperature", title: "Temperature against time" };
  const all = rowsOf(spots);
  const inCelsius = all.some((spot) => spot.peak_c != null);
  const fields = inCelsius ? ["peak_c", "mean_c"] : ["peak", "mean"];
  const time = all[0].time_s == null ? "frame" : "time_s";
  const known = all.filter((spot) => fields.every((field) => spot[field] != null));
  if (!known.length) return chartCard({ ...card, plot: null });
  const plot = new Plot(
    linearAxis(
      time === "frame" ? "Frame" : "Time (s)",
      known.map((spot) => spot[time]),
      time === "frame" ? 1 : 0,
    ),
    linearAxis(
      inCelsius ? "Temperature (°C)" : "Counts",
      known.flatMap((spot) => fields.map((field) => spot[field])),
    ),
    [
      [lineKey(lineStyle(1)), "peak"],
      [lineKey(lineStyle(0)), "mean"],
    ],
  );
  fields.forEach((field, i) => {
    const points = plot.points(known.map((spot) => [spot[time], spot[field]]));
    plot.root.append(svg("polyline", { class: "series", points, ...lineStyle(1 - i) }));
  });
  for (const spot of known) {
    const place = { cx: plot.x(spot[time]), cy: plot.y(spot[fields[0]]), r: known.length > 100 ? 1.5 : 3 };
    const mark = svg("circle", { class: "point", ...place, fill: lineStyle(1).stroke });
    plot.addTarget(mark, `Frame ${spot.frame}: ${figure(spot[fields[0]])}`, () => view.set({ frame: spot.frame }));
  }
  const names = ["video", "event", "frame", "time_s", "peak_c", "mean_c", "peak", "mean"];
  const where = whereSql([`video = ${literal(video)}`, `event = ${event}`]);
  const sql = () => `SELECT ${names.join(", ")}\nFROM ${viewOf("hot_spots")}${where}\nORDER BY frame`;
  return chartCard({ ...card, plot, table: () => tableOf(names, all), sql });
}
