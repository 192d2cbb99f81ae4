// The chart of any figure of the shots against any column of `videos`, with a point for each shot.

/** The column of `videos` to plot against at first: the one that shots are grouped by, or one of the sheet's that varies. */
function defaultAcross() {
  const varies = (name) => new Set(lake.shots.map((shot) => shot.facts[name])).size > 1;
  return groupedBy() ?? sheetNames().find(varies) ?? "video";
}

/** The card, whose two menus are made once so that they keep the focus. */
class TrendCard {
  figureMenu = menu("trend-figure");
  acrossMenu = menu("trend-across");

  constructor() {
    this.figureMenu.addEventListener("change", () => view.set({ figure: this.figureMenu.value }));
    this.acrossMenu.addEventListener("change", () => view.set({ across: this.acrossMenu.value }));
  }

  /** Fills the menus, and returns the chosen figure's column and the chosen column of `videos`. */
  #choose() {
    const figures = figureColumns().filter(({ key }) => lake.shots.some((shot) => typeof shot[key] === "number"));
    const wanted = [view.get("figure"), "volume_d50_mm", "volume_d50_px", "peak_c", "peak"];
    const column = wanted.map((key) => figures.find((own) => own.key === key)).find(Boolean) ?? figures[0];
    const across = factNames().includes(view.get("across")) ? view.get("across") : defaultAcross();
    setOptions(
      this.figureMenu,
      figures.map((own) => [own.key, labelOf(own)]),
    ).value = column?.key;
    setOptions(
      this.acrossMenu,
      factNames().map((name) => [name, name]),
    ).value = across;
    return { column, across };
  }

  /** @param {Shot[]} shots @param {?string[]} videos Their names, or null if they are all of the page's. */
  draw(shots, videos) {
    const { column, across } = this.#choose();
    const controls = [
      html("div", { class: "controls" }, labelled("Plot", this.figureMenu), labelled("against", this.acrossMenu)),
    ];
    const card = { id: "trend", title: "Shots", controls };
    const drawn = shots.filter((shot) => column && shot[column.key] != null && shot.facts[across] != null);
    const lacking = shots.length - drawn.length;
    const note = lacking ? `${counted(lacking, "shot")} without both values` : "One point per shot";
    if (!drawn.length) return chartCard({ ...card, note, plot: null });

    const by = groupedBy();
    const bounds = INTERVALS[column.key] ?? [];
    const facts = [...new Set(["video", across, by ?? "video"])];
    const figures = [...new Set([column.key, ...bounds, ...(lake.made.holds_boxes ? [] : ["quality"])])];
    const table = () => ({
      names: [...facts.map(savedFactName), ...figures],
      rows: drawn.map((shot) => [...facts.map((name) => shot.facts[name]), ...figures.map((key) => shot[key])]),
    });
    const conditions = [`s.${column.key} IS NOT NULL`, `v.${quoted(across)} IS NOT NULL`];
    const sql = () => shotSql(facts, figures, conditions, videos);
    return chartCard({ ...card, note, plot: trendPlot(drawn, column, across, by), table, sql });
  }
}

/** The pixels between shots that have one value, and across all of them. */
const DODGE = { step: 5, width: 20 };

/** @param {Shot[]} shots @param {Column} column @param {string} across @param {?string} by */
function trendPlot(shots, column, across, by) {
  const distinct = (name) => [...new Set(shots.map((shot) => shot.facts[name]))].sort((a, b) => compare(a, b, 1));
  const values = distinct(across);
  const isNumeric = typeof values[0] === "number";
  const indices = new Map(values.map((value, i) => [value, i]));
  const position = (shot) => (isNumeric ? shot.facts[across] : indices.get(shot.facts[across]));
  const groups = by && distinct(by).length <= COLOURS.length ? distinct(by) : [];
  const pointStyle = (index, isHollow) => {
    const { stroke } = lineStyle(index);
    return { stroke, "stroke-width": 1.4, fill: isHollow ? "white" : stroke };
  };
  const isHollow = (shot) => shot.quality != null && shot.quality !== "good";
  const keys =
    by === across ? [] : groups.map((value, i) => [pointKey(pointStyle(i, false)), `${by} = ${plain(value)}`]);
  if (shots.some(isHollow)) keys.push([pointKey(pointStyle(6, true)), "not good"]);
  const bounds = (shot) => (INTERVALS[column.key] ?? []).map((key) => shot[key]).filter((bound) => bound != null);
  if (shots.some((shot) => bounds(shot).length))
    keys.push([svg("path", { d: "M8 -5v10", stroke: INK }), "95% interval"]);

  // A margin keeps the outer points off the frame.
  const margin = isNumeric ? 0.05 * (values.at(-1) - values[0]) : 0;
  const ends = [values[0] > 0 ? Math.max(values[0] - margin, 0) : values[0] - margin, values.at(-1) + margin];
  const plot = new Plot(
    isNumeric ? linearAxis(across, ends) : categoryAxis(across, values),
    linearAxis(
      labelOf(column),
      shots.flatMap((shot) => [shot[column.key], ...bounds(shot)]),
    ),
    keys,
  );
  // Repeats at one value are dodged sideways, so that their intervals can be told apart.
  const repeats = Map.groupBy(shots, position);
  const dodge = (shot) => {
    const own = repeats.get(position(shot));
    return (own.indexOf(shot) - (own.length - 1) / 2) * Math.min(DODGE.step, DODGE.width / own.length);
  };
  for (const shot of shots.toSorted((a, b) => position(a) - position(b))) {
    const style = pointStyle(Math.max(groups.indexOf(shot.facts[by]), 0), isHollow(shot));
    const cx = plot.x(position(shot)) + dodge(shot);
    const [low, high] = bounds(shot);
    if (high != null) {
      const d = `M${cx} ${plot.y(low)}V${plot.y(high)}`;
      plot.root.append(svg("path", { class: "interval", d, stroke: style.stroke, "stroke-opacity": 0.5 }));
    }
    const mark = svg("circle", {
      class: "point",
      cx,
      cy: plot.y(shot[column.key]),
      r: shots.length > 200 ? 2 : 3.5,
      ...style,
    });
    const label = `${shot.video}: ${column.format(shot[column.key])} at ${shot.facts[across]}`;
    plot.addTarget(mark, label, lake.source && (() => openVideo(shot.video)));
  }
  return plot;
}
