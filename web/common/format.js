// Formats numbers for people to read. Saved files have them unrounded.

const MISSING = "–";

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

// The locale is fixed, so that a report reads the same wherever it is opened.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const THREE_DIGITS = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });

/** Formats a number with no decimals. @param {?number} value */
const whole = (value) => (value == null ? MISSING : WHOLE.format(value));

/** Formats a number with at least three significant digits. @param {?number} value */
function figure(value) {
  return value == null || value === 0 || Math.abs(value) >= 100 ? whole(value) : THREE_DIGITS.format(value);
}

/** Formats a share as a percentage. A small share is never shown as none. @param {?number} share */
function percent(share) {
  if (share == null) return MISSING;
  return share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

/** Formats a p-value. @param {?number} p */
function probability(p) {
  if (p == null) return MISSING;
  return p < 0.001 ? "<0.001" : p.toPrecision(2);
}

/** Formats value ± error, both rounded to the error's second digit. @param {?number} value @param {?number} error */
function withError(value, error) {
  if (value == null || !error) return figure(value);
  const decimals = Math.min(Math.max(1 - Math.floor(Math.log10(error)), 0), 20);
  return `${value.toFixed(decimals)} ± ${error.toFixed(decimals)}`;
}

/** @param {?number} low @param {?number} high */
const interval = (low, high) => (low == null || high == null ? null : `${figure(low)}–${figure(high)}`);

/** A count with its noun, in the plural if need be. @param {?number} count @param {string} noun */
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

/** A few of these names, and how many more there are. @param {string[]} names */
function listing(names, limit = 8) {
  const more = names.length > limit ? ` and ${whole(names.length - limit)} more` : "";
  return names.slice(0, limit).join(", ") + more;
}

/** A value of the user's own, unrounded. @param {any} value */
const plain = (value) =>
  value == null ? "(none)" : String(typeof value === "number" ? Number(value.toPrecision(15)) : value);

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
