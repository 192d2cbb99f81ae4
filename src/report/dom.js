// Helpers that every report page shares: building elements, and formatting numbers. A page's scripts are joined into
// one, with this file first.

"use strict";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/** @typedef {Node | string | false | null | undefined} Child */

const MISSING = "–";

/** @param {string} id @returns {any} */
const byId = (id) => document.getElementById(id);

/**
 * Strings become text nodes, so nothing that a user wrote is ever parsed as markup.
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, String(value));
  }
  for (const child of children) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} text @param {string} [meaning] */
const badge = (text, meaning) => html("span", { class: "badge", title: meaning }, text);

/** @param {string} text */
const emptyNote = (text) => html("p", { class: "empty card" }, text);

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
