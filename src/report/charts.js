// The charts of the fragments' sizes and speeds, for one shot (one video) or for all pooled. It draws with plot.js.

/**
 * @typedef {object} Histogram
 * @property {number[]} edges One more than there are bins.
 * @property {number[]} count
 * @property {number[]} volume
 *
 * @typedef {object} Fit Parks' size distribution, and what it expects in each size bin.
 * @property {?number} beta
 * @property {?number} beta_error
 * @property {?number} smallest
 * @property {?number} p_value
 * @property {(?number)[]} count
 * @property {(?number)[]} volume
 *
 * @typedef {object} Distribution
 * @property {?string} video Null for all complete shots together.
 * @property {string} size_unit
 * @property {string} speed_unit
 * @property {number} fragments
 * @property {Histogram} sizes
 * @property {Histogram} speeds
 * @property {?Fit} fit
 * @property {[?number, ?number, boolean][]} points Diameter, speed, and whether the diameter is an estimate.
 */

/**
 * A bar chart with a line for the expected heights, or null if all bins are empty.
 * @param {string} acrossLabel @param {string} upLabel @param {number[]} edges @param {number[]} heights
 * @param {(?number)[]} expected
 */
function histogram(acrossLabel, upLabel, edges, heights, expected = []) {
  if (!heights.some((height) => height > 0)) return null;
  const counts = heights.every(Number.isInteger);
  const { root, x, y } = plot(axis(acrossLabel, edges), axis(upLabel, [0, ...heights, ...expected], counts ? 1 : 0));
  heights.forEach((value, i) => {
    const width = Math.max(x(edges[i + 1]) - x(edges[i]) - 1, 1);
    const tip = svg("title", {}, `${interval(edges[i], edges[i + 1])}: ${counts ? whole(value) : figure(value)}`);
    root.append(svg("rect", { class: "bar", x: x(edges[i]) + 0.5, y: y(value), width, height: y(0) - y(value) }, tip));
  });
  const line = expected.flatMap((value, i) => (value == null ? [] : `${x((edges[i] + edges[i + 1]) / 2)},${y(value)}`));
  if (line.length) root.append(svg("polyline", { class: "fit", points: line.join(" ") }));
  return root;
}

/**
 * A plot of speed against size, or null if there are no points.
 * @param {string} acrossLabel @param {string} upLabel @param {Distribution["points"]} all
 */
function scatter(acrossLabel, upLabel, all) {
  const points = all.filter(([size, speed]) => size != null && speed != null);
  if (!points.length) return null;
  const [sizes, speeds] = [points.map(([size]) => size), points.map(([, speed]) => speed)];
  const { root, x, y } = plot(axis(acrossLabel, [0, ...sizes]), axis(upLabel, speeds));
  const r = points.length > 300 ? 2 : 3;
  for (const [size, speed, estimated] of points) {
    root.append(svg("circle", { class: estimated ? "estimate" : "point", cx: x(size), cy: y(speed), r }));
  }
  return root;
}

/** @param {Distribution} distribution */
function describeFit({ fit, size_unit }) {
  if (!fit) return "Parks' distribution could not be fitted.";
  const beta = `β = ${withError(fit.beta, fit.beta_error)} per ${size_unit}`;
  const p = fit.p_value == null ? "" : `, p-value ${probability(fit.p_value)}`;
  return `${beta}${p}, fitted from ${figure(fit.smallest)} ${size_unit} up`;
}

/** The four charts of one distribution. @param {Distribution} distribution */
function charts(distribution) {
  const { fragments, sizes, speeds, fit, points } = distribution;
  const [size, speed] = [`Diameter (${distribution.size_unit})`, `Speed (${distribution.speed_unit})`];
  const volume = sum(sizes.volume);
  /** @param {?number} part */
  const share = (part) => (part == null ? null : (100 * part) / volume);
  const sizeKeys = fit ? { bar: "measured", fit: "Parks fit" } : {};
  const sampled = points.length < fragments;
  return [
    chart(
      "size-by-number",
      "Size, by number",
      describeFit(distribution),
      histogram(size, "Fragments per bin", sizes.edges, sizes.count, fit?.count),
      sizeKeys,
    ),
    chart(
      "size-by-volume",
      "Size, by volume",
      fit ? "The same fit, weighted by volume" : "Each fragment weighted by its volume",
      histogram(size, "Volume per bin (%)", sizes.edges, sizes.volume.map(share), fit?.volume.map(share)),
      sizeKeys,
    ),
    chart(
      "speed",
      "Speed",
      "In the plane of the image",
      histogram(speed, "Fragments per bin", speeds.edges, speeds.count),
    ),
    chart(
      "size-against-speed",
      "Size against speed",
      sampled ? `A sample of ${whole(points.length)} of the ${whole(fragments)} fragments` : "One point per fragment",
      scatter(size, speed, points),
      { point: "seen clean", estimate: "size estimated" },
    ),
  ];
}

/**
 * Shows the charts, with a menu of shots if there are several.
 * @param {Distribution[]} distributions @param {boolean} isCampaign
 */
function showDistributions(distributions, isCampaign) {
  const chooser = byId("shot");
  byId("shot-chooser").hidden = !isCampaign || !distributions.length;
  if (!distributions.length) {
    byId("charts").append(emptyNote("No shot is fully labelled, so there are no distributions."));
    return;
  }
  chooser.append(...distributions.map(({ video }) => html("option", {}, video ?? "All complete shots")));
  const draw = () => {
    const chosen = distributions[chooser.selectedIndex];
    byId("distributions-note").textContent = counted(chosen.fragments, "fragment");
    byId("charts").replaceChildren(...(chosen.fragments ? charts(chosen) : [emptyNote("No fragments were found.")]));
  };
  chooser.addEventListener("change", draw);
  draw();
}
