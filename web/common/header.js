// The parts at the top of a page: tiles with headline figures, and the line that says what they came from.

/**
 * A card with one headline figure.
 * @param {string} key @param {string} heading @param {string} value @param {string} unit @param {Child} note
 */
function tile(key, heading, value, unit, note) {
  const suffix = unit && value !== MISSING && html("span", { class: "unit" }, ` ${unit}`);
  return html(
    "div",
    { class: "card", "data-key": key },
    html("dt", {}, heading),
    html("dd", { class: "value" }, html("span", {}, value), suffix),
    note && html("dd", { class: "note" }, note),
  );
}

/** The text and elements of the provenance line. @param {Made} made @returns {(Node | string)[]} */
function provenance({ lake_version, lake_time, column, expression, models, tracker, framelake }) {
  /** @param {string} text @param {string} [title] */
  const code = (text, title) => html("code", { title }, text);
  const parts = [
    [`Lake version ${lake_version}`, lake_time ? ` (${lake_time})` : ""],
    ["column ", code(column), ...(expression == null ? [" (imported)"] : [" = ", code(expression)])],
    ...models.map(({ name, hash }) => ["model ", code(name), " ", code(hash.slice(0, 12), hash)]),
    [`tracker revision ${tracker}`],
    [`framelake ${framelake}`],
  ];
  return parts.flatMap((part, i) => (i ? [" · ", ...part] : part));
}
