// What all charts share: the frame with its axes and legend, the marks that lead somewhere, and the card around it. A
// chart's styles are attributes of its elements, so that a saved copy needs no style sheet.

/** Okabe and Ito's colours, which stay distinct with every common colour blindness. */
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#17212b"];
const DASHES = [null, "7 3", "2 3"];
const PLOT = { width: 460, left: 58, right: 446, innerHeight: 176, legendRow: 15 };
const INK = "#17212b";

/** The attributes of the line of the series with this index. @param {number} index */
function lineStyle(index) {
  const dashes = DASHES[Math.floor(index / COLOURS.length) % DASHES.length];
  return { fill: "none", stroke: COLOURS[index % COLOURS.length], "stroke-width": 1.6, "stroke-dasharray": dashes };
}

/** A legend's sample of a line. @param {Attributes} style */
const lineKey = (style) => svg("path", { d: "M0 0h16", ...style });

/** A legend's sample of a point. @param {Attributes} style */
const pointKey = (style) => svg("circle", { cx: 8, r: 3.5, ...style });

/** The legend in rows, and its height. @param {[Element, string][]} keys Each has a sample and its text. */
function legendOf(keys) {
  let left = PLOT.left;
  let row = 0;
  const entries = keys.map(([sample, name]) => {
    const text = shortened(name, 44);
    const width = 30 + 5.8 * text.length;
    if (left + width > PLOT.width && left > PLOT.left) {
      left = PLOT.left;
      row++;
    }
    const transform = `translate(${left} ${9 + row * PLOT.legendRow})`;
    left += width;
    return svg("g", { class: "key", transform }, sample, svg("text", { x: 20, dy: "0.35em" }, text));
  });
  return { entries, height: keys.length ? (row + 1) * PLOT.legendRow : 0 };
}

/** Empty axes under a legend. The caller draws into `root`, and lists what can be opened with `addTarget`. */
class Plot {
  /** @type {{element: Element, label: string, open: () => any}[]} */
  #targets = [];
  #current = -1;

  /** @param {Axis} across @param {Axis} up @param {[Element, string][]} keys */
  constructor(across, up, keys = []) {
    const { width, left, right } = PLOT;
    const legend = legendOf(keys);
    const top = legend.height + 10;
    const bottom = top + PLOT.innerHeight;
    const height = bottom + 40;
    const x = scale(across, left, right);
    const y = scale(up, bottom, top);
    const centred = { class: "label", "text-anchor": "middle", "font-size": 12 };
    const font = { "font-family": "Helvetica, Arial, sans-serif", "font-size": 10.5, fill: INK };
    const root = svg(
      "svg",
      { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.label} against ${across.label}`, ...font },
      ...legend.entries,
      ...up.ticks.flatMap((tick) => [
        svg("path", { stroke: "#e4e8ec", d: `M${left} ${y(tick)}H${right}` }),
        svg("text", { x: left - 6, y: y(tick), dy: "0.35em", "text-anchor": "end" }, (up.name ?? String)(tick)),
      ]),
      ...across.ticks.flatMap((tick) => [
        svg("path", { stroke: INK, d: `M${x(tick)} ${bottom}v4` }),
        svg("text", { x: x(tick), y: bottom + 16, "text-anchor": "middle" }, (across.name ?? String)(tick)),
      ]),
      svg("path", { stroke: INK, fill: "none", d: `M${left} ${top}V${bottom}H${right}` }),
      svg("text", { ...centred, x: (left + right) / 2, y: height - 6 }, across.label),
      svg("text", { ...centred, transform: `translate(13 ${(top + bottom) / 2}) rotate(-90)` }, up.label),
    );
    Object.assign(this, { root, x, y, top, bottom });
    this.readout = html("p", { class: "readout", "aria-live": "polite" });
    root.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** The attribute `points` for pairs of values. @param {number[][]} pairs */
  points(pairs) {
    return pairs.map(([across, up]) => `${this.x(across)},${this.y(up)}`).join(" ");
  }

  /** Draws a mark that has a tooltip, and that a click or the Enter key opens. @param {?() => any} open */
  addTarget(element, label, open) {
    element.append(svg("title", {}, label));
    this.root.append(element);
    if (!open) return;
    element.classList.add("target");
    element.addEventListener("click", open);
    this.#targets.push({ element, label, open });
    fill(this.root, { tabindex: 0, role: "application", "aria-roledescription": "chart" }, []);
  }

  /** The arrow keys move a cursor through the marks, so that a chart is one stop for the Tab key. */
  #onKey(event) {
    const last = this.#targets.length - 1;
    const step = { ArrowRight: 1, ArrowLeft: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity }[event.key];
    if (event.key === "Enter") this.#targets[this.#current]?.open();
    if (!step || last < 0) return;
    event.preventDefault();
    this.#current = clamp(this.#current + step, 0, last);
    const { element, label } = this.#targets[this.#current];
    const { x, y, width, height } = element.getBBox();
    this.root.querySelector(".cursor")?.remove();
    this.root.append(svg("rect", { class: "cursor", x: x - 2, y: y - 2, width: width + 4, height: height + 4 }));
    this.readout.textContent = `${label}. Enter opens it.`;
  }
}

/**
 * A card with a title, a note, a chart and the buttons that save it.
 * @param {object} options
 * @param {string} options.id @param {string} options.title @param {string} [options.note]
 * @param {?Plot} options.plot Null if there is nothing to draw.
 * @param {() => Table | Promise<Table>} [options.table] @param {() => string} [options.sql]
 * @param {Element[]} [options.controls]
 */
function chartCard({ id, title, note = "", plot, table, sql, controls = [] }) {
  return html(
    "figure",
    { id, class: "card chart" },
    html("figcaption", {}, html("h3", {}, title), html("p", {}, note), ...controls),
    plot?.root ?? html("p", { class: "empty" }, "Nothing to draw."),
    plot?.readout,
    plot && exportBar({ name: id, title, table, sql, drawing: plot.root }),
  );
}
