// Tables that sort by a column when its heading is clicked, and draw their rows a page at a time.

/**
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {string} [unit]
 * @property {string} [meaning]
 * @property {(value: any) => string} [format] A column with none holds text.
 * @property {(item: any) => any} [value] The default is the item's field `key`.
 * @property {(item: any, text: string) => Child} [content] What stands in the cell in place of the text.
 * @property {(item: any) => Child} [extra] What follows it.
 */

/** Laying out all rows of a campaign would take seconds. */
const PAGE_ROWS = 100;

const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });

/**
 * Orders two cells, ascending if `sign` is 1. In either direction, numbers come before text and nulls come last.
 * @param {any} a @param {any} b @param {number} sign
 */
function compare(a, b, sign) {
  /** @param {any} value */
  const rank = (value) => (value == null ? 2 : typeof value === "number" ? 0 : 1);
  if (rank(a) !== rank(b)) return rank(a) - rank(b);
  return sign * (typeof a === "number" ? a - b : NATURAL_ORDER.compare(String(a), String(b)));
}

/** @param {Column} column @param {any} item */
const valueIn = (column, item) => (column.value ? column.value(item) : item[column.key]);

/** @param {Column} column @param {any} item @param {boolean} isName */
function tableCell(column, item, isName) {
  const value = valueIn(column, item);
  const text = value == null ? MISSING : (column.format ?? String)(value);
  const label = column.unit ? `${column.heading} (${column.unit})` : column.heading;
  return html(
    isName ? "th" : "td",
    { scope: isName ? "row" : null, class: column.format ? null : "text", "data-key": column.key, "data-label": label },
    html("span", { title: value == null ? null : String(value) }, column.content?.(item, text) ?? text),
    column.extra?.(item),
  );
}

/** Lets the arrow keys move through the links of a table's rows, which are then one stop for the Tab key. */
function roveThroughLinks(body) {
  body.addEventListener("keydown", (event) => {
    const links = [...body.querySelectorAll("a")];
    const at = links.indexOf(event.target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: links.length - 1 }[event.key];
    if (at < 0 || !links[to]) return;
    event.preventDefault();
    links[at].tabIndex = -1;
    links[to].tabIndex = 0;
    links[to].focus();
  });
}

/**
 * A table in a scrolling card. Its order is kept in the address. A click on a row follows the row's link, if it has one.
 * @param {object} options
 * @param {string} options.id @param {string} options.title @param {Column[]} options.columns @param {any[]} options.items
 * @param {(item: any) => ?string} [options.rowClass]
 * @param {{table: (items: any[]) => Table, sql: () => string}} [options.saved] How to save the rows, in their order.
 */
function dataTable({ id, title, columns, items, rowClass, saved }) {
  const body = html("tbody");
  const more = button("", () => draw(body.rows.length + 5 * PAGE_ROWS), { class: "more" });
  const choice = `sort-${id}`;
  let sorted = items;

  const draw = (count) => {
    for (const item of sorted.slice(body.rows.length, count)) {
      const row = html("tr", { class: rowClass?.(item) }, ...columns.map((column, i) => tableCell(column, item, !i)));
      const link = row.querySelector("a");
      if (link) link.tabIndex = body.querySelector("a") ? -1 : 0;
      body.append(row);
    }
    more.textContent = `Show more: ${whole(body.rows.length)} of ${whole(sorted.length)} rows are shown`;
    more.hidden = body.rows.length === sorted.length;
  };
  const sort = () => {
    const [, minus, key] = view.get(choice, "").match(/^(-?)(.*)$/s);
    const column = columns.find((column) => column.key === key);
    const order = (a, b) => compare(valueIn(column, a), valueIn(column, b), minus ? -1 : 1);
    sorted = column ? items.toSorted(order) : items;
    columns.forEach((own, i) => (headings[i].ariaSort = own === column ? (minus ? "descending" : "ascending") : null));
    body.replaceChildren();
    draw(PAGE_ROWS);
  };
  const headings = columns.map(({ key, heading, unit, meaning, format }) => {
    const label = html("button", { type: "button" }, html("span", {}, heading), html("small", {}, unit));
    const element = html("th", { scope: "col", class: format ? null : "text", title: meaning, "data-key": key }, label);
    element.addEventListener("click", () => {
      view.set({ [choice]: view.get(choice) === key ? `-${key}` : key });
      sort();
    });
    return element;
  });
  sort();
  roveThroughLinks(body);
  body.addEventListener("click", ({ target }) => {
    if (!target.closest("a, label, button") && getSelection().isCollapsed)
      target.closest("tr")?.querySelector("a")?.click();
  });

  const head = html("thead", {}, html("tr", {}, ...headings));
  const table = html("table", { id, class: columns.length > 9 ? "wide" : null }, head, body);
  table.addEventListener("showall", () => draw(Infinity));
  return html(
    "div",
    { class: "card table" },
    html("div", { class: "scroller", tabindex: 0, role: "region", "aria-label": title }, table, more),
    saved && exportBar({ name: id, title, table: () => saved.table(sorted), sql: saved.sql }),
  );
}

addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll("table")) table.dispatchEvent(new Event("showall"));
});
