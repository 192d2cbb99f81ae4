// The page that compares training runs: a table of the runs, and their curves by epoch.

/**
 * @typedef {object} Run
 * @property {Record<string, any>} row As in the table `trainings`.
 * @property {Record<string, number>[]} epochs As in `training_epochs`.
 * @property {string} name
 * @property {string} style The colour and dashes of its lines.
 * @property {HTMLInputElement} tick The checkbox that says whether the run is plotted.
 */

const COLOURS = ["blue", "vermilion", "green", "purple", "orange", "sky", "ink"];
const DASHES = ["none", "7 3", "2 3"];
/** More lines than this cannot be told apart, so at first only the newest runs are plotted. */
const PLOTTED_AT_FIRST = 7;

/**
 * A chart of one value by epoch, with a line for each run and a dot on its best epoch.
 * @param {Run[]} runs @param {string} key @param {string} title @param {boolean} isLogarithmic
 */
function curves(runs, key, title, isLogarithmic) {
  /** @param {Record<string, number>} epoch */
  const height = (epoch) => (isLogarithmic ? Math.log10(Math.max(epoch[key], 1e-12)) : epoch[key]);
  const epochs = runs.flatMap((run) => run.epochs);
  if (!epochs.length) return chart(key, title, "", null);
  const heights = epochs.map(height);
  const across = axis("Epoch", [0, ...epochs.map(({ epoch }) => epoch)], 1);
  const { root, x, y } = plot(across, isLogarithmic ? powersOfTen(title, heights) : axis(title, heights));
  for (const { epochs, row, name, style } of runs) {
    const points = epochs.map((epoch) => `${x(epoch.epoch)},${y(height(epoch))}`).join(" ");
    const kept = epochs.find(({ epoch }) => epoch === row.best_epoch);
    const dot = svg("circle", { cx: x(kept.epoch), cy: y(height(kept)), r: 3.5 });
    const tip = svg("title", {}, `${name}: ${figure(kept[key])} in epoch ${kept.epoch}`);
    root.append(svg("g", { class: "curve", style, "data-run": name }, tip, svg("polyline", { points }), dot));
  }
  return chart(key, title, "", root);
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
  /** @param {string} heading @param {(row: Run["row"]) => any} value @param {(value: any) => string} format */
  const column = (heading, value, format = String) => ({ heading, value: (run) => value(run.row), format });
  const names = [...new Set(runs.flatMap(({ row }) => Object.keys(row.settings)))];
  const differing = names.filter((name) => new Set(runs.map(({ row }) => row.settings[name])).size > 1);
  const columns = [
    column("Folder", (row) => row.run),
    column("Score", (row) => row.score, (score) => score.toFixed(4)),
    column("Validation loss", (row) => row.validation_loss, figure),
    column("Kept epoch", (row) => row.best_epoch),
    column("Epochs", (row) => row.epochs),
    column("Minutes", (row) => row.seconds / 60, figure),
    column("Weights", (row) => row.parameters, whole),
    column("Training frames", (row) => row.training_frames, whole),
    column("Lake version", (row) => row.lake_version),
    ...differing.filter((name) => name !== "name").map((name) => column(name, (row) => row.settings[name])),
  ];
  const rows = runs.map((run) => {
    const line = svg("g", { class: "curve", style: run.style }, svg("polyline", { points: "0,5 26,5" }));
    const label = html("label", {}, run.tick, svg("svg", { width: 26, height: 10 }, line), run.name);
    const cells = columns.map(({ value, format }) => html("td", {}, value(run) == null ? MISSING : format(value(run))));
    return { item: run, element: html("tr", {}, html("th", { scope: "row", class: "text" }, label), ...cells) };
  });
  const headings = [{ heading: "Model", value: (run) => run.name }, ...columns].map(({ heading, value }, i) => {
    const button = html("button", { type: "button" }, html("span", {}, heading));
    return { value, element: html("th", { scope: "col", class: i ? null : "text" }, button) };
  });
  fillSortable(byId("runs"), headings, rows);
}

const data = JSON.parse(byId("data").textContent);
const starts = data.runs.map(({ row }) => row.started_at).sort();
/** @type {Run[]} */
const runs = data.runs.map(({ row, epochs }, i) => {
  const dashes = DASHES[Math.floor(i / COLOURS.length) % DASHES.length];
  const tick = html("input", { type: "checkbox", autocomplete: "off" });
  tick.checked = row.started_at >= (starts.at(-PLOTTED_AT_FIRST) ?? "");
  tick.addEventListener("change", () => showCurves(runs));
  const style = `--colour: var(--${COLOURS[i % COLOURS.length]}); --dashes: ${dashes}`;
  return { row, epochs, name: `${row.model} v${row.version}`, style, tick };
});
document.title = byId("title").textContent = counted(runs.length, "training run");
byId("provenance").append(`Lake version ${data.lake_version}`);
if (data.predicate) byId("provenance").append(", where ", html("code", {}, data.predicate));
showRuns(runs);
showCurves(runs);
