// The axes of charts: their ticks, and the functions that place values on them.

/**
 * @typedef {object} Axis
 * @property {string} label
 * @property {number} low
 * @property {number} high
 * @property {number[]} ticks
 * @property {boolean} [isLog]
 * @property {(tick: number) => string} [name] What is written at a tick.
 */

/** The least and the greatest of the finite values. Spreading many into `Math.min` would overflow the stack. */
function extremes(values) {
  const finite = values.filter(Number.isFinite);
  return [finite.reduce((a, b) => Math.min(a, b), Infinity), finite.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** An axis that covers the values and ends on round numbers. @param {(?number)[]} values @returns {Axis} */
function linearAxis(label, values, minStep = 0) {
  const [low, high] = extremes(values);
  const isFlat = high - low <= 1e-6 * Math.abs(high);
  const margin = isFlat ? 0.1 * Math.abs(high) || 1 : 0;
  const from = low < 0 ? low - margin : Math.max(0, low - margin);
  const to = high + margin;
  const rough = Math.max((to - from) / 7, minStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(from / step + 1e-9);
  const last = Math.ceil(to / step - 1e-9);
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(12)));
  return { label, ticks, low: ticks[0], high: ticks.at(-1) };
}

/** A logarithmic axis that covers the positive values. @param {(?number)[]} values @returns {Axis} */
function logAxis(label, values) {
  const [low, high] = extremes(values.filter((value) => value > 0));
  if (low > high) return linearAxis(label, values);
  if (high < 4 * low) return { ...linearAxis(label, [low, high]), isLog: true };
  const factors = high < 300 * low ? [1, 2, 5] : [1];
  const all = [];
  for (let power = Math.floor(Math.log10(low)); power <= Math.ceil(Math.log10(high)); power++) {
    all.push(...factors.map((factor) => Number(`${factor}e${power}`)));
  }
  const first = all.findLastIndex((tick) => tick <= low * (1 + 1e-9));
  const ticks = all.slice(first, all.findIndex((tick) => tick >= high * (1 - 1e-9)) + 1);
  const name = (tick) => (tick < 1e-3 || tick >= 1e6 ? tick.toExponential(0) : String(tick));
  return { label, ticks, low: ticks[0], high: ticks.at(-1), isLog: true, name };
}

/** An axis with a place for each name, at its index. Only as many are written as fit. @returns {Axis} */
function categoryAxis(label, names) {
  const stride = Math.ceil(names.length / 8);
  const ticks = names.map((_, i) => i).filter((i) => i % stride === 0);
  return { label, ticks, low: -0.5, high: names.length - 0.5, name: (i) => shortened(names[i], 64 / ticks.length) };
}

/** @param {string} text @param {number} limit */
function shortened(text, limit) {
  const letters = [...text];
  return letters.length > limit ? `${letters.slice(0, limit - 1).join("")}…` : text;
}

/** The function from an axis's values to positions. What lies beyond an end is drawn at it. @param {Axis} axis */
function scale({ low, high, isLog }, start, end) {
  const transform = isLog ? Math.log : (value) => value;
  return (value) => {
    const share = (transform(clamp(value, low, high)) - transform(low)) / (transform(high) - transform(low));
    return Math.round(100 * (start + share * (end - start))) / 100;
  };
}
