// The page that compares training runs: a table of the runs, and their curves by epoch.

/**
 * @typedef {object} Run
 * @property {Record<string, any>} row As in the table `trainings`.
 * @property {Record<string, number>[]} epochs As in `training_epochs`.
 * @property {string} name
 * @property {Attributes} style The colour and dashes of its lines.
 * @property {HTMLInputElement} tick The checkbox that says whether the run is plotted.
 */

/** More lines than this cannot be told apart, so at first only the newest runs are plotted. */
const PLOTTED_AT_FIRST = 7;

/**
 * A chart of one value by epoch, with a line for each run and a dot on its best epoch.
 * @param {Run[]} runs @param {string} key @param {string} title @param {boolean} isLogarithmic
 */
function curves(runs, key, title, isLogarithmic) {
  const epochs = runs.flatMap((run) => run.epochs);
  if (!epochs.length) return chartCard({ id: key, title, plot: null });
  const plot = new Plot(
    linearAxis("Epoch", [0, ...epochs.map(({ epoch }) => epoch)], 1),
    (isLogarithmic ? logAxis : linearAxis)(
      title,
      epochs.map((epoch) => epoch[key]),
    ),
    runs.map(({ style, name }) => [lineKey(style), name]),
  );
  for (const { epochs, row, name, style } of runs) {
    const line = svg("polyline", { points: plot.points(epochs.map((epoch) => [epoch.epoch, epoch[key]])), ...style });
    const kept = epochs.find(({ epoch }) => epoch === row.best_epoch);
    const dot = svg("circle", { cx: plot.x(kept.epoch), cy: plot.y(kept[key]), r: 3.5, fill: style.stroke });
    const label = `${name}: ${figure(kept[key])} in epoch ${kept.epoch}`;
    plot.addTarget(svg("g", { class: "curve", "data-run": name }, line, dot), label, null);
  }
  const names = ["model", "version", "epoch", key];
  const table = () =>
    tableOf(
      names,
      runs.flatMap(({ row, epochs }) => epochs.map((epoch) => ({ ...row, ...epoch }))),
    );
  const sql = () =>
    `SELECT ${names.join(", ")}\nFROM training_epochs${runsWhere(runs)}\nORDER BY model, version, epoch`;
  return chartCard({ id: key, title, plot, table, sql });
}

/** The WHERE clause for these runs. @param {Run[]} runs */
function runsWhere(runs) {
  return whereSql([runs.map(({ row }) => `(model = ${literal(row.model)} AND version = ${row.version})`).join(" OR ")]);
}

/** Draws the charts for the ticked runs. @param {Run[]} all */
function showCurves(all) {
  const runs = all.filter((run) => run.tick.checked);
  const metrics = [...new Set(runs.map(({ row }) => row.metric))].join(" or ") || "score";
  byId("charts").replaceChildren(
    curves(runs, "score", `Validation ${metrics}`, false),
    curves(runs, "validation_loss", "Validation loss", true),
    curves(runs, "training_loss", "Training loss", true),
    curves(runs, "learning_rate", "Learning rate", true),
  );
}

/** Fills the table, with a column for each setting in which the runs differ. @param {Run[]} runs */
function showRuns(runs) {
  const column = (key, heading, format) => ({ key, heading, format, value: ({ row }) => row[key], sql: key });
  const setting = (name) => {
    return { key: name, heading: name, value: ({ row }) => row.settings[name], sql: `settings[${literal(name)}]` };
  };
  const names = [...new Set(runs.flatMap(({ row }) => Object.keys(row.settings)))];
  const differing = names.filter((name) => new Set(runs.map(({ row }) => row.settings[name])).size > 1);
  const shown = [
    column("run", "Folder"),
    column("score", "Score", (score) => score.toFixed(4)),
    column("validation_loss", "Validation loss", figure),
    column("best_epoch", "Kept epoch", String),
    column("epochs", "Epochs", String),
    column("seconds", "Minutes", (seconds) => figure(seconds / 60)),
    column("parameters", "Weights", whole),
    column("training_frames", "Training frames", whole),
    column("lake_version", "Lake version", String),
    ...differing.filter((name) => name !== "name").map(setting),
  ];
  const sample = (run) => svg("svg", { width: 16, height: 10, viewBox: "0 -5 16 10" }, lineKey(run.style));
  const model = { key: "name", heading: "Model", content: (run) => html("label", {}, run.tick, sample(run), run.name) };
  const all = [column("model"), column("version"), ...shown];
  const table = (rows) => ({
    names: all.map(({ key }) => key),
    rows: rows.map((run) => all.map(({ value }) => value(run))),
  });
  const sql = () =>
    `SELECT ${all.map(({ key, sql }) => `${sql} AS ${quoted(key)}`).join(", ")}\nFROM trainings${runsWhere(runs)}`;
  byId("run-table").append(
    dataTable({ id: "runs", title: "Runs", columns: [model, ...shown], items: runs, saved: { table, sql } }),
  );
}

const data = JSON.parse(byId("data").textContent);
lake.version = data.lake_version;
const starts = data.runs.map(({ row }) => row.started_at).sort();
/** @type {Run[]} */
const runs = data.runs.map(({ row, epochs }, i) => {
  const tick = html("input", { type: "checkbox", autocomplete: "off" });
  tick.checked = row.started_at >= (starts.at(-PLOTTED_AT_FIRST) ?? "");
  tick.addEventListener("change", () => showCurves(runs));
  return { row, epochs, name: `${row.model} v${row.version}`, style: lineStyle(i), tick };
});
document.title = byId("title").textContent = counted(runs.length, "training run");
byId("provenance").append(`Lake version ${data.lake_version}`);
if (data.predicate) byId("provenance").append(", where ", html("code", {}, data.predicate));
showRuns(runs);
showCurves(runs);
