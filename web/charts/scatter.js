// Single fragments in a comparison: the chart of size against speed, and the list of those behind a histogram's bar.

/** The fragments that a group's sample of points has, as rows. @param {Comparison} comparison */
function sampledFragments({ size, speed }, { points, videos }) {
  return points.map(([index, track, frame, ownSize, ownSpeed, estimated]) => {
    return {
      video: videos[index],
      track,
      frame,
      [size]: ownSize,
      [speed]: ownSpeed,
      size_is_estimated: estimated === 1,
    };
  });
}

/** Whether the page has only a sample of these groups' fragments. @param {Distribution[]} groups */
const hasOnlySample = (groups) => !lake.source.isLive && groups.some((group) => group.points.length < group.fragments);

/** Fragments as the table to save. @param {Grouping} grouping @param {object[]} fragments */
function fragmentTable(grouping, fragments) {
  const { size, speed } = grouping.comparison;
  const keys = new Map(grouping.groups.flatMap((group) => group.videos.map((video) => [video, grouping.key(group)])));
  const rows = fragments.map((fragment) => ({ ...fragment, group: keys.get(fragment.video) }));
  return tableOf(["group", "video", "track", size, speed, "size_is_estimated"], rows);
}

/** The query for `fragmentTable`. @param {Grouping} grouping @param {string[]} conditions */
function fragmentSql(grouping, conditions) {
  const { size, speed } = grouping.comparison;
  const fields = `${grouping.groupSql} AS "group", f.video, f.track, f.${size}, f.${speed}`;
  const from = grouping.fromSql(conditions);
  return `SELECT ${fields},\n    f.size_from <> 'clean' AS size_is_estimated\n${from}\nORDER BY f.video, f.track`;
}

/** @param {Grouping} grouping @param {HistogramStyle} style */
function scatterCard(grouping, { isLogAcross }) {
  const { comparison, groups } = grouping;
  const { size, speed } = comparison;
  const card = { id: "size-against-speed", title: "Size against speed" };
  const ofGroup = (group, index) => sampledFragments(comparison, group).map((fragment) => ({ ...fragment, index }));
  const sample = groups.flatMap(ofGroup);
  const points = sample.filter((point) => point[speed] != null).sort((a, b) => a[size] - b[size]);
  if (!points.length) return chartCard({ ...card, plot: null });

  const pointStyle = (index, isHollow) => {
    const colour = lineStyle(index).stroke;
    return isHollow ? { fill: "white", "fill-opacity": 0, stroke: colour } : { fill: colour, "fill-opacity": 0.55 };
  };
  const keys = grouping.keys((index) => pointKey(pointStyle(index, false)));
  if (points.some((point) => point.size_is_estimated)) keys.push([pointKey(pointStyle(6, true)), "size estimated"]);
  const plot = new Plot(
    (isLogAcross ? logAxis : linearAxis)(`Diameter (${UNITS[size]})`, [0, ...points.map((point) => point[size])]),
    linearAxis(
      `Speed (${UNITS[speed]})`,
      points.map((point) => point[speed]),
    ),
    keys,
  );
  for (const point of points) {
    const { video, track, frame } = point;
    const place = { cx: plot.x(point[size]), cy: plot.y(point[speed]), r: points.length > 300 ? 2 : 3 };
    const figures = `${figure(point[size])} ${UNITS[size]}, ${figure(point[speed])} ${UNITS[speed]}`;
    const mark = svg("circle", { class: "point", ...place, ...pointStyle(point.index, point.size_is_estimated) });
    plot.addTarget(mark, `${video}, track ${track}: ${figures}`, () => openVideo(video, frame, track));
  }
  const total = sum(groups.map((group) => group.fragments));
  const saved = hasOnlySample(groups) ? "The SQL gives all." : "The CSV has all.";
  const note =
    sample.length < total ? `${whole(sample.length)} of ${whole(total)} fragments. ${saved}` : "One point per fragment";
  const table = async () => fragmentTable(grouping, await lake.source.fragments(comparison, groups, null));
  return chartCard({ ...card, note, plot, table, sql: () => fragmentSql(grouping, []) });
}

/**
 * The list of the fragments behind a bar.
 * @param {Grouping} grouping @param {boolean} isLog
 * @param {string} choice The kind of chart, the group's index, and the numbers of the first and the last bin.
 */
async function fragmentList(grouping, isLog, choice) {
  const { comparison } = grouping;
  const { size, speed } = comparison;
  const [kind, index, first, last] = choice.split(" ");
  const group = grouping.groups[index];
  const all = comparison[`${kind}_bins`]?.[Number(isLog)];
  if (!group || !all) return [];
  const bins = { ...all, first: Number.parseInt(first), last: Number.parseInt(last) };
  const quantity = comparison[kind];
  const items = await lake.source.fragments(comparison, [group], [quantity, bins]);

  const link = ({ video, frame, track }, text) => videoLink(text, video, frame, track);
  const columns = [
    { key: "video", heading: "Video", content: link },
    { key: "track", heading: "Track", format: String },
    { key: size, heading: "Diameter", unit: UNITS[size], format: figure },
    { key: speed, heading: "Speed", unit: UNITS[speed], format: figure },
    { key: "size_is_estimated", heading: "Size estimated", format: (value) => (value ? "yes" : "no") },
  ];
  const inGroup = group.value == null ? "IS NULL" : `= ${literal(group.value)}`;
  const conditions = [`${binSql(quantity, bins)} BETWEEN ${bins.first} AND ${bins.last}`];
  if (comparison.by) conditions.push(`${grouping.groupSql} ${inGroup}`);
  const saved = { table: (rows) => fragmentTable(grouping, rows), sql: () => fragmentSql(grouping, conditions) };
  const range = `${interval(edgeOf(bins, 0), edgeOf(bins, bins.last - bins.first + 1))} ${UNITS[quantity]}`;
  const sampled = hasOnlySample([group]) ? " This report has only a sample of them; the SQL gives all." : "";
  const note = html("p", {}, `${counted(items.length, "fragment")} of ${grouping.name(group)}, ${range}.${sampled}`);
  const close = button("Close", () => view.set({ bar: null }), { id: "close-fragments" });
  return [
    html("div", { class: "heading" }, html("h3", {}, "Fragments"), note, close),
    dataTable({ id: "fragments", title: "Fragments", columns, items, saved }),
  ];
}
