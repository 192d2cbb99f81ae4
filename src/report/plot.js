// A small SVG plotting kit for the report's charts: axes, scales, and the card around a chart.

/**
 * @typedef {object} Axis
 * @property {string} label
 * @property {number[]} ticks The first and the last are the ends of the axis.
 * @property {(tick: number) => string} [name] What is written at a tick.
 */

const PLOT = { width: 560, height: 280, left: 64, right: 544, top: 14, bottom: 232 };

/**
 * An axis that covers the values and ends on round numbers.
 * @param {string} label @param {(?number)[]} values @param {number} minStep @returns {Axis}
 */
function axis(label, values, minStep = 0) {
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const flat = high - low <= 1e-6 * Math.abs(high);
  const margin = flat ? 0.1 * Math.abs(high) || 1 : 0;
  const [from, to] = [Math.max(0, low - margin), high + margin];
  const rough = Math.max((to - from) / 7, minStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const [first, last] = [Math.floor(from / step + 1e-9), Math.ceil(to / step - 1e-9)];
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
  return { label, ticks };
}

/** An axis for logarithms, with a tick at each power of ten. @param {string} label @param {number[]} logarithms */
function powersOfTen(label, logarithms) {
  const first = Math.floor(Math.min(...logarithms) + 1e-9);
  const last = Math.max(Math.ceil(Math.max(...logarithms) - 1e-9), first + 1);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => first + i);
  return { label, ticks, name: (tick) => (tick < -3 ? `1e${tick}` : String(Number(`1e${tick}`))) };
}

/**
 * The function from an axis's values to positions.
 * @param {Axis} axis @param {number} start @param {number} end @returns {(value: number) => number}
 */
function scale({ ticks }, start, end) {
  return (value) => start + ((value - ticks[0]) / (ticks[ticks.length - 1] - ticks[0])) * (end - start);
}

/** Empty axes, and the functions that place values on them. @param {Axis} across @param {Axis} up */
function plot(across, up) {
  const { width, height, left, right, top, bottom } = PLOT;
  const [x, y] = [scale(across, left, right), scale(up, bottom, top)];
  const centred = { class: "label", "text-anchor": "middle" };
  const root = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.label} against ${across.label}` },
    ...up.ticks.flatMap((tick) => [
      svg("path", { class: "grid", d: `M${left} ${y(tick)}H${right}` }),
      svg("text", { x: left - 6, y: y(tick), dy: "0.35em", "text-anchor": "end" }, (up.name ?? String)(tick)),
    ]),
    ...across.ticks.flatMap((tick) => [
      svg("path", { class: "axis", d: `M${x(tick)} ${bottom}v4` }),
      svg("text", { x: x(tick), y: bottom + 6, dy: "1em", "text-anchor": "middle" }, String(tick)),
    ]),
    svg("path", { class: "axis", d: `M${left} ${bottom}H${right}` }),
    svg("text", { ...centred, x: (left + right) / 2, y: height - 6 }, across.label),
    svg("text", { ...centred, transform: `translate(14 ${(top + bottom) / 2}) rotate(-90)` }, up.label),
  );
  return { root, x, y };
}

/**
 * A card with a title, a legend, a note and the drawing.
 * @param {string} id @param {string} title @param {string} note @param {?Element} drawing
 * @param {Record<string, string>} keys The legend's texts, by the class of what they explain.
 */
function chart(id, title, note, drawing, keys = {}) {
  const items = Object.entries(keys).map(([name, text]) => html("li", { class: `${name}-key` }, text));
  const legend = html("ul", { class: "legend" }, ...items);
  const caption = html("figcaption", {}, html("h3", {}, title), legend, html("p", {}, note));
  return html("figure", { id, class: "card" }, caption, drawing ?? html("p", { class: "empty" }, "Nothing to draw."));
}
