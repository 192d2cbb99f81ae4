// The histograms of the fragments' sizes and speeds, by number or by volume, for one group of shots or several overlaid.

/**
 * @typedef {object} HistogramStyle
 * @property {boolean} isCumulative
 * @property {boolean} isLogAcross
 * @property {boolean} isLogUp
 * @property {boolean} hasIntervals
 * @property {string} fit A key of `FITS`, or "none".
 *
 * @typedef {object} Bin One row of a histogram. In a cumulative one, all but the edges count all bins up to it.
 * @property {number} low
 * @property {number} high
 * @property {number} fragments
 * @property {number} share
 * @property {number} share_low
 * @property {number} share_high
 * @property {?number} fit_share
 */

const Z_95 = 1.96;

/** @param {Bins} bins @param {number} index */
function edgeOf({ is_log, width, first }, index) {
  const position = (first + index) * width;
  return Number((is_log ? 10 ** position : position).toPrecision(12));
}

/** The running sums of values. @param {number[]} values */
function accumulated(values) {
  let total = 0;
  return values.map((value) => (total += value));
}

/**
 * A group's bins. The interval of a share is that of a ratio of sums over fragments, by the delta method.
 * @param {Histogram} histogram @param {Bins} bins @param {boolean} byVolume @param {HistogramStyle} style
 * @returns {Bin[]}
 */
function binsOf({ count, volume, volume_squared, fits }, bins, byVolume, { isCumulative, fit }) {
  const sums = byVolume ? [count, volume, volume_squared] : [count, count, count];
  const [, total, totalSquares] = sums.map(sum);
  const [counts, weights, squares] = isCumulative ? sums.map(accumulated) : sums;
  const curve = fits?.[fit]?.[Number(byVolume)];
  if (!total) return [];
  return counts.map((fragments, i) => {
    const share = weights[i] / total;
    const variance = (1 - share) ** 2 * squares[i] + share ** 2 * Math.max(totalSquares - squares[i], 0);
    const margin = (Z_95 * Math.sqrt(variance)) / total;
    const below = isCumulative ? 0 : curve?.[i];
    return {
      low: edgeOf(bins, i),
      high: edgeOf(bins, i + 1),
      fragments,
      share,
      share_low: Math.max(share - margin, 0),
      share_high: Math.min(share + margin, 1),
      fit_share: below == null || curve?.[i + 1] == null ? null : curve[i + 1] - below,
    };
  });
}

/** The SQL for the number of the bin that holds a fragment. @param {string} quantity @param {Bins} bins */
function binSql(quantity, { is_log, width }) {
  return `floor(${is_log ? `log10(f.${quantity})` : `f.${quantity}`} / ${width} + 1e-9)`;
}

/** The query for a histogram's rows, but for the fit. @param {Grouping} grouping @param {Bins} bins */
function histogramSql(grouping, quantity, bins, byVolume, isCumulative) {
  const unit = quantity.replace(/^[a-z]+_/, "");
  const edge = (number) => {
    const position = `CAST(${number} AS DOUBLE) * ${bins.width}`;
    return bins.is_log ? `power(10.0, ${position})` : position;
  };
  const inBin = `own_bin ${isCumulative ? "<=" : "="} bin`;
  const margin = `${Z_95} * sqrt(power(1 - share, 2) * squares + power(share, 2) * other_squares) / total`;
  return `WITH sample AS (
    SELECT
        ${grouping.groupSql} AS "group",
        ${binSql(quantity, bins)} AS own_bin,
        ${byVolume ? grouping.volumeSql : "CAST(1 AS DOUBLE)"} AS weight
    ${grouping.fromSql([`f.${quantity} > 0`], { indent: "    " })}
),
sums AS (
    SELECT
        "group",
        bin,
        count(*) FILTER (WHERE ${inBin}) AS fragments,
        sum(CASE WHEN ${inBin} THEN weight ELSE 0 END) / sum(weight) AS share,
        sum(CASE WHEN ${inBin} THEN weight * weight ELSE 0 END) AS squares,
        sum(CASE WHEN ${inBin} THEN 0 ELSE weight * weight END) AS other_squares,
        sum(weight) AS total
    FROM sample
    CROSS JOIN (SELECT unnest(generate_series(${bins.first}, ${bins.last})) AS bin)
    GROUP BY "group", bin
)
SELECT
    "group",
    ${edge("bin")} AS from_${unit},
    ${edge("bin + 1")} AS to_${unit},
    fragments,
    share,
    greatest(share - ${margin}, 0) AS share_low,
    least(share + ${margin}, 1) AS share_high
FROM sums
ORDER BY "group", bin`;
}

/** The pairs of values that trace a field of the bins: as steps, or if cumulative, through the upper edges. */
function outline(rows, field, isCumulative) {
  const percentage = (row) => 100 * row[field];
  if (isCumulative) return [[rows[0].low, 0], ...rows.map((row) => [row.high, percentage(row)])];
  return rows.flatMap((row) => [
    [row.low, percentage(row)],
    [row.high, percentage(row)],
  ]);
}

/**
 * Draws one group's bins, its intervals and its fit.
 * @param {Plot} plot @param {Bin[]} rows @param {number} index @param {boolean} asBars @param {HistogramStyle} style
 * @param {(row: Bin, index: number) => [string, () => any]} target Gives a bin's tooltip, and what a click on it does.
 */
function drawSeries(plot, rows, index, asBars, style, target) {
  const { isCumulative, isLogAcross, hasIntervals } = style;
  const line = lineStyle(index);
  const at = (row) =>
    isCumulative ? row.high : isLogAcross ? Math.sqrt(row.low * row.high) : (row.low + row.high) / 2;
  const trace = (field) => outline(rows, field, isCumulative);
  if (!asBars && hasIntervals) {
    const points = plot.points([...trace("share_high"), ...trace("share_low").reverse()]);
    plot.root.append(svg("polygon", { class: "interval", points, fill: line.stroke, "fill-opacity": 0.16 }));
  }
  if (!asBars) plot.root.append(svg("polyline", { class: "series", points: plot.points(trace("share")), ...line }));
  rows.forEach((row, i) => {
    if (!row.fragments) return;
    const top = plot.y(100 * row.share);
    const left = plot.x(row.low);
    const size = { width: Math.max(plot.x(row.high) - left - 1, 1), height: Math.max(plot.bottom - top, 0.5) };
    const mark = asBars
      ? svg("rect", { class: "bar", x: left + 0.5, y: top, ...size, fill: "#56b4e9" })
      : svg("circle", { class: "bar", cx: plot.x(at(row)), cy: top, r: 2.2, fill: line.stroke });
    plot.addTarget(mark, ...target(row, i));
  });
  if (asBars && hasIntervals) {
    const whisker = (row) => `M${plot.x(at(row))} ${plot.y(100 * row.share_low)}V${plot.y(100 * row.share_high)}`;
    plot.root.append(svg("path", { class: "interval", d: rows.map(whisker).join(""), stroke: "#0b4a6f" }));
  }
  const fitted = rows.filter((row) => row.fit_share != null).map((row) => [at(row), 100 * row.fit_share]);
  if (fitted.length)
    plot.root.append(svg("polyline", { class: "fit", points: plot.points(fitted), ...fitStyle(index, asBars) }));
}

/** The attributes of a fit's line. @param {number} index @param {boolean} overBars */
function fitStyle(index, overBars) {
  return overBars ? lineStyle(1) : { ...lineStyle(index), "stroke-width": 1.1, "stroke-dasharray": "4 2.5" };
}

/**
 * @param {Grouping} grouping @param {"size" | "speed"} kind @param {boolean} byVolume @param {HistogramStyle} style
 * @param {(choice: string) => any} showFragments Opens the list of the fragments behind a bar.
 */
function histogramCard(grouping, kind, byVolume, style, showFragments) {
  const { comparison, groups } = grouping;
  const { isCumulative, isLogAcross, isLogUp } = style;
  const quantity = comparison[kind];
  const weight = byVolume ? "volume" : "number";
  const card = { id: `${kind}-by-${weight}`, title: `${kind === "size" ? "Size" : "Speed"}, by ${weight}` };
  const bins = comparison[`${kind}_bins`][Number(isLogAcross)];
  if (!bins) return chartCard({ ...card, note: kind === "speed" ? "No shot has a frame rate." : "", plot: null });

  const series = groups.map((group) => binsOf(group[`${kind}s`][Number(isLogAcross)], bins, byVolume, style));
  const all = series.flat();
  const asBars = groups.length === 1 && !isCumulative;
  const heights = all.flatMap((row) => (style.hasIntervals ? [row.share, row.share_high] : [row.share]));
  if (!isLogUp) heights.push(0, ...all.map((row) => Math.min(row.fit_share, 1)));
  const acrossLabel = `${kind === "size" ? "Diameter" : "Speed"} (${UNITS[quantity]})`;
  const upLabel = `${byVolume ? "Volume" : "Fragments"} ${isCumulative ? "below" : "per bin"} (%)`;
  const keys = grouping.keys((index) => lineKey(asBars ? { stroke: "#56b4e9", "stroke-width": 8 } : lineStyle(index)));
  const hasFit = all.some((row) => row.fit_share != null);
  if (hasFit) keys.push([lineKey(fitStyle(groups.length > 1 ? 6 : 0, asBars)), `${FITS[style.fit]} fit`]);
  const plot = new Plot(
    (isLogAcross ? logAxis : linearAxis)(
      acrossLabel,
      all.flatMap((row) => [row.low, row.high]),
    ),
    (isLogUp ? logAxis : linearAxis)(
      upLabel,
      heights.map((share) => Number((100 * share).toPrecision(9))),
    ),
    keys,
  );
  series.forEach((rows, index) => {
    const target = (row, i) => {
      const range = isCumulative ? `below ${figure(row.high)}` : interval(row.low, row.high);
      const label = `${grouping.name(groups[index])}, ${range} ${UNITS[quantity]}: ${percent(row.share)}`;
      const choice = [kind, index, bins.first + (isCumulative ? 0 : i), bins.first + i].join(" ");
      return [`${label}, ${counted(row.fragments, "fragment")}`, () => showFragments(choice)];
    };
    if (rows.length) drawSeries(plot, rows, index, asBars, style, target);
  });

  const unit = quantity.replace(/^[a-z]+_/, "");
  const fields = ["fragments", "share", "share_low", "share_high", ...(hasFit ? ["fit_share"] : [])];
  const line = (group, row) => [grouping.key(group), row.low, row.high, ...fields.map((field) => row[field])];
  const table = () => ({
    names: ["group", `from_${unit}`, `to_${unit}`, ...fields.map((field) => field.replace("fit", `${style.fit}_fit`))],
    rows: series.flatMap((rows, index) => rows.map((row) => line(groups[index], row))),
  });
  const sql = () => histogramSql(grouping, quantity, bins, byVolume, isCumulative);
  return chartCard({ ...card, note: fitNote(grouping, kind, byVolume, style), plot, table, sql });
}

/** What a histogram's caption says of its fit. @param {Grouping} grouping @param {HistogramStyle} style */
function fitNote({ comparison, groups, hasScale }, kind, byVolume, { fit }) {
  const unit = UNITS[comparison.size];
  if (byVolume && !hasScale) return "With no scale, each fragment counts as a sphere.";
  if (kind === "speed") return "In the plane of the image";
  if (!FITS[fit]) return "";
  if (groups.length > 1) return fit === "parks" ? `Fitted from ${figure(comparison.smallest)} ${unit} up` : "";
  const found = fit === "parks" ? groups[0].parks : groups[0][fit][Number(byVolume)];
  if (!found) return `The ${FITS[fit]} distribution could not be fitted.`;
  if (fit === "log_normal") return `Median ${figure(found[0])} ${unit}, GSD ${figure(found[1])}`;
  if (fit === "rosin_rammler") return `Size ${figure(found[0])} ${unit}, n = ${figure(found[1])}`;
  const p = found.p_value == null ? "" : `, p-value ${probability(found.p_value)}`;
  return `β = ${withError(found.beta, found.beta_error)} per ${unit}${p}, from ${figure(comparison.smallest)} ${unit} up`;
}
