// The section that compares the figures of each shot (one video) before and after the column's last change of model or
// expression. It uses the helpers of dom.js and the COLUMNS of table.js.

/**
 * @typedef {object} Changes What the last change of model or expression did.
 * @property {Made} before
 * @property {Change[]} shots The largest change first.
 *
 * @typedef {object} Change
 * @property {string} video
 * @property {?number} largest Null where a figure came, went, or rose from 0.
 * @property {{key: string, before: ?number, after: ?number}[]} figures The number of fragments comes first.
 */

/** Formats a relative change as a signed percentage. @param {number} share */
const signed = (share) => (share ? `${share > 0 ? "+" : "−"}${percent(Math.abs(share))}` : "no change");

/** One figure's cell, as "before → after". @param {Change} change @param {Column} column */
function changeCell({ figures }, { key, format }) {
  const { before, after } = figures.find((figure) => figure.key === key) ?? {};
  if (before == null && after == null) return html("td", { "data-key": key }, MISSING);
  const share = before && after != null && before !== after && ` (${signed((after - before) / before)})`;
  const text = before === after ? format(after) : `${format(before)} → ${format(after)}`;
  return html("td", { "data-key": key }, html("span", {}, text), share && html("small", {}, share));
}

/** Fills the section, or removes it if nothing changed. @param {?Changes} changes @param {number} shotCount */
function showChanges(changes, shotCount) {
  if (!changes?.shots.length) return byId("changes").remove();
  const { before, shots } = changes;
  const others = shotCount - shots.length;
  byId("changes-note").append(
    "Largest change first. Both sides have today's calibration and corrections. ",
    others ? `Left out, as not fully labelled both times: ${counted(others, "shot")}. ` : "",
    `Before: lake version ${before.lake_version}`,
    ...before.models.map(({ name, hash }) => `, model ${name} ${hash.slice(0, 12)}`),
    ".",
  );
  const columns = COLUMNS.filter(({ key }) => shots.some(({ figures }) => figures.some((one) => one.key === key)));
  /** @param {string} text @param {string} unit @param {Attributes} attributes */
  const heading = (text, unit, attributes = {}) =>
    html("th", { scope: "col", ...attributes }, html("div", {}, html("span", {}, text), html("small", {}, unit)));
  const rows = shots.map((shot) =>
    html(
      "tr",
      {},
      html("th", { scope: "row", class: "text" }, shot.video),
      html("td", { "data-key": "largest" }, shot.largest == null ? (shot.figures[0].after ? "newly found" : "all lost") : signed(shot.largest)),
      ...columns.map((column) => changeCell(shot, column)),
    ),
  );
  const headings = columns.map((column) => heading(column.heading, column.unit, { title: column.meaning }));
  byId("changed-shots").append(
    html("thead", {}, html("tr", {}, heading("Video", "", { class: "text" }), heading("Largest change", ""), ...headings)),
    html("tbody", {}, ...rows),
  );
}
