// Helpers that every page shares for building elements, loading their content and telling the user of errors. A page's
// scripts are joined into one, with this file first.

"use strict";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */
/** @typedef {Node | string | false | null | undefined} Child */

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

/** @param {string} text @param {() => any} onClick @param {Attributes} attributes */
function button(text, onClick, attributes = {}) {
  const element = html("button", { type: "button", ...attributes }, text);
  element.addEventListener("click", () => onClick());
  return element;
}

/** A control with its label. @param {string} text @param {Element} control */
function labelled(text, control) {
  return control.type === "checkbox" ? html("label", {}, control, ` ${text}`) : html("label", {}, `${text} `, control);
}

/** @param {string} id */
const checkbox = (id) => html("input", { id, type: "checkbox", autocomplete: "off" });

/** @param {Element} select @param {string[][]} choices Each has its value, its text, and perhaps a tooltip. */
function setOptions(select, choices) {
  select.replaceChildren(...choices.map(([value, text, title]) => html("option", { value, title }, text)));
  return select;
}

/** @param {string} id @param {[string, string][]} choices */
const menu = (id, choices = []) => setOptions(html("select", { id, autocomplete: "off" }), choices);

/** An error that the user can act on, as opposed to a fault of the page. */
class Refusal extends Error {}

/** Shows a message at the foot of the window, until the next one. @param {boolean} isError @param {Child[]} children */
function notify(isError, ...children) {
  const notice = byId("notice");
  const close = button("×", () => (notice.hidden = true), { "aria-label": "Dismiss" });
  notice.replaceChildren(html("span", {}, ...children), close);
  notice.className = isError ? "error" : "";
  notice.hidden = false;
}

/** Tells the user of an error. A fault of the page also goes on to the console. @param {Error} error */
function complain(error) {
  notify(true, error.message);
  if (!(error instanceof Refusal)) throw error;
}

/**
 * Makes a runner for the work that fills an element, which is marked as busy meanwhile. Replies can arrive out of order,
 * so the work is told whether a later one has overtaken it.
 * @param {Element} element @param {(error: Error) => void} onError
 * @returns {(work: (isStale: () => boolean) => Promise<any>) => Promise<void>}
 */
function loader(element, onError = complain) {
  let started = 0;
  return async (work) => {
    const own = ++started;
    const isStale = () => own !== started;
    element.ariaBusy = "true";
    try {
      await work(isStale);
    } catch (error) {
      if (!isStale()) onError(error);
    } finally {
      if (!isStale()) element.ariaBusy = "false";
    }
  };
}

/** Makes a runner that shows a refusal in place of the element's content, which would be out of date. */
function contentLoader(element) {
  return loader(element, (error) => {
    element.replaceChildren(emptyNote(error.message));
    if (!(error instanceof Refusal)) throw error;
  });
}

/** @param {number} milliseconds */
const delay = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Replaces an element's children, and gives the focus to the new one with the id of the old one that had it. */
function refill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement.id : "";
  element.replaceChildren();
  fill(element, {}, children);
  if (focused) byId(focused)?.focus({ preventScroll: true });
}
