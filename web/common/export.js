// Saves a chart as SVG or PNG, and its numbers or a table's as CSV, and shows the SQL that gives those numbers.

/** A PNG has this many pixels for each unit of the chart, which is 300 dots an inch at a width of 16 cm. */
const PNG_SCALE = 4;

/** Hands the browser a file to save, whose name ends with the lake's version. */
function download(name, extension, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: `${name}-v${lake.version}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** One cell of a CSV file. Text that a spreadsheet could run as a formula gets an apostrophe, as in `framelake sql`. */
function csvCell(value) {
  if (value == null) return "";
  if (typeof value !== "string") return String(value);
  const text = /^'*[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {Table} table */
function csvText({ names, rows }) {
  const own = names.includes("lake_version") ? "shown_lake_version" : "lake_version";
  const lines = [[...names, own], ...rows.map((row) => [...row, lake.version])];
  return lines.map((line) => `${line.map(csvCell).join(",")}\n`).join("");
}

/** These fields of each item, as a table. @param {string[]} names @param {object[]} items @returns {Table} */
const tableOf = (names, items) => ({ names, rows: items.map((item) => names.map((name) => item[name])) });

/** The query, with a last line that says how to run it. @param {string} query */
const datedSql = (query) => `${query}\n-- Lake version ${lake.version}: framelake sql --at ${lake.version} -f FILE\n`;

/** A chart as a file that stands alone: with a line that names its source, and with its SQL as its description. */
function standaloneSvg(drawing, title, query) {
  const copy = drawing.cloneNode(true);
  const { width, height } = drawing.viewBox.baseVal;
  const full = height + 14;
  fill(copy, { viewBox: `0 0 ${width} ${full}`, width, height: full, role: "img" }, []);
  copy.removeAttribute("tabindex");
  for (const helper of copy.querySelectorAll(".hit, .cursor")) helper.remove();
  const column = lake.made ? `, column ${lake.made.column}` : "";
  const place = { x: width - 4, y: full - 4, "text-anchor": "end", "font-size": 8, fill: "#566370" };
  copy.prepend(svg("title", {}, title), svg("desc", {}, query), svg("rect", { width, height: full, fill: "white" }));
  copy.append(svg("text", place, `framelake, lake version ${lake.version}${column}`));
  // XML has no way to write most control characters.
  const text = new XMLSerializer().serializeToString(copy).replace(/[\0-\x08\v\f\x0e-\x1f]/g, "\ufffd");
  return { text, width, height: full };
}

async function pngOf({ text, width, height }) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(text)}`;
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * width, PNG_SCALE * height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

/** Shows a query in a dialog, from which it can be copied or saved. @param {string} name @param {string} query */
function showSql(name, query) {
  const save = () => download(name, "sql", new Blob([query], { type: "text/plain" }));
  const dialog = html(
    "dialog",
    { id: "sql", "aria-label": "SQL" },
    html("pre", { tabindex: 0 }, query),
    html(
      "div",
      { class: "controls" },
      button("Save", save),
      button("Close", () => dialog.close()),
    ),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * The buttons that save a chart or a table.
 * @param {object} subject
 * @param {string} subject.name The start of the files' names.
 * @param {string} subject.title
 * @param {() => Table | Promise<Table>} subject.table
 * @param {() => string} [subject.sql]
 * @param {?SVGSVGElement} [subject.drawing]
 */
function exportBar({ name, title, table, sql, drawing }) {
  const bar = html("div", { class: "export", role: "group", "aria-label": `Save: ${title}` });
  const load = loader(bar);
  const picture = () => standaloneSvg(drawing, title, datedSql(sql()));
  const saver = (extension, makeBlob) => {
    const save = () => load(async () => download(name, extension, await makeBlob()));
    return button(extension.toUpperCase(), save, {
      "data-save": extension,
      title: `Save as ${extension.toUpperCase()}`,
    });
  };
  return fill(bar, {}, [
    html("small", {}, `Lake version ${lake.version}`),
    drawing && saver("svg", () => new Blob([picture().text], { type: "image/svg+xml" })),
    drawing && saver("png", () => pngOf(picture())),
    saver("csv", async () => new Blob([csvText(await table())], { type: "text/csv" })),
    sql && button("SQL", () => showSql(name, datedSql(sql())), { "data-save": "sql", title: "Show the query" }),
  ]);
}
