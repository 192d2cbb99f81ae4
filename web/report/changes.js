// The section that compares the figures of each shot (one video) before and after the column's last change of model or
// expression.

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

/** A change's values of one figure, which are undefined if its shot lacks it. @param {Change} change */
const changeOf = ({ figures }, key) => figures.find((figure) => figure.key === key) ?? {};

/** A column that shows one figure as "before → after", and sorts by the relative change. @param {Column} column */
function changeColumn({ key, heading, unit, meaning, format }) {
  const share = (change) => {
    const { before, after } = changeOf(change, key);
    return before && after != null ? (after - before) / before : null;
  };
  const content = (change) => {
    const { before, after } = changeOf(change, key);
    return before === after ? format(after) : `${format(before)} → ${format(after)}`;
  };
  const extra = (change) => Boolean(share(change)) && html("small", {}, ` (${signed(share(change))})`);
  return { key, heading, unit, meaning, format: signed, value: share, content, extra };
}

/** The query for each side's figures. A script cannot mix versions, so the earlier side is a second run. */
function changeSql(keys, { before, shots }) {
  const query = shotSql(
    ["video"],
    keys,
    [],
    shots.map((shot) => shot.video),
  );
  return `${query}\n-- This gives the figures after. With --at ${before.lake_version} it gives those before, but with that version's settings.`;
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
  const largest = (shot) =>
    shot.largest == null ? (shot.figures[0].after ? "newly found" : "all lost") : signed(shot.largest);
  const keys = columns.map((column) => column.key);
  const sides = (shot, key) => [changeOf(shot, key).before, changeOf(shot, key).after];
  const table = (rows) => ({
    names: ["video", ...keys.flatMap((key) => [`${key}_before`, key])],
    rows: rows.map((shot) => [shot.video, ...keys.flatMap((key) => sides(shot, key))]),
  });
  const all = [
    { key: "video", heading: "Video", content: (shot, text) => videoLink(text, shot.video) },
    { key: "largest", heading: "Largest change", format: signed, content: largest },
    ...columns.map(changeColumn),
  ];
  const saved = { table, sql: () => changeSql(keys, changes) };
  byId("changes").append(dataTable({ id: "changed-shots", title: "Changes", columns: all, items: shots, saved }));
}
