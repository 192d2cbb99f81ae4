// Tables that sort by a column when its heading is clicked.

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

/**
 * Fills a table whose rows sort when a heading is clicked.
 * @template T
 * @param {Element} table @param {{element: Element, value: (item: T) => any}[]} headings
 * @param {{element: Element, item: T}[]} rows
 */
function fillSortable(table, headings, rows) {
  const body = html("tbody", {}, ...rows.map((row) => row.element));
  for (const { element, value } of headings) {
    element.addEventListener("click", () => {
      const sign = element.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of headings) other.element.removeAttribute("aria-sort");
      element.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort((a, b) => compare(value(a.item), value(b.item), sign));
      body.append(...rows.map((row) => row.element));
    });
  }
  table.append(html("thead", {}, html("tr", {}, ...headings.map(({ element }) => element))), body);
}
