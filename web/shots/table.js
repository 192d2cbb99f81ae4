// The table of shots, with a row for each video: its verdict and the reasons, its figures, and the sheet's columns.

/** The figures that the viewer shows until all are asked for. Each list gives the first that any shot has. */
const MAIN_FIGURES = [
  ["fragments", "events"],
  ["volume_mm3", "hot_spots"],
  ["d50_mm", "d50_px", "ufos"],
  ["volume_d50_mm", "volume_d50_px"],
  ["mean_speed_m_s", "mean_speed_px_frame", "peak_c", "peak"],
];

/** A column of `videos`, which is shown unrounded. @param {string} name @returns {Column} */
function factColumn(name) {
  const isNumeric = lake.shots.some((shot) => typeof shot.facts[name] === "number");
  const value = (shot) => shot.facts[name];
  return {
    key: `facts.${name}`,
    heading: name,
    meaning: "A column of videos",
    format: isNumeric ? String : undefined,
    value,
  };
}

/** @param {boolean} showsAll @returns {Column[]} */
function shotColumns(showsAll) {
  const isKnown = (key) => lake.shots.some((shot) => shot[key] != null);
  const hasVerdicts = lake.isMeasured && !lake.made.holds_boxes;
  const verdict = [
    {
      key: "quality",
      heading: "Verdict",
      meaning: "Good, doubtful or bad",
      value: (shot) => VERDICTS.indexOf(verdictOf(shot)),
      content: verdictBadge,
    },
    { key: "problems", heading: "Reasons", meaning: "The reasons for the verdict", value: reasonsOf },
  ];
  const main = MAIN_FIGURES.map((keys) => keys.find(isKnown));
  if (lake.made?.holds_boxes && lake.shots.some((shot) => shot.unlabelled_frames)) main.push("unlabelled_frames");
  const figures = COLUMNS.filter(({ key }) => isKnown(key));
  const otherFacts = factNames().filter((name) => name !== "video" && !sheetNames().includes(name));
  return [
    { key: "video", heading: "Video", content: (shot, text) => videoLink(text, shot.video) },
    ...(hasVerdicts ? verdict : []),
    ...figures.filter(({ key }) => main.includes(key)),
    ...sheetNames().map(factColumn),
    ...(showsAll ? figures.filter(({ key }) => !main.includes(key)) : []),
    ...(showsAll || !lake.isMeasured ? otherFacts.map(factColumn) : []),
  ];
}

class ShotTable {
  count = html("p", { id: "shot-count", "aria-live": "polite" });
  body = html("div", { class: "grow" });

  /** @param {Element} container @param {boolean} showsAllAtFirst */
  constructor(container, showsAllAtFirst) {
    const hint = "words, or conditions such as fragments > 100";
    const filter = html("input", { id: "filter", type: "search", placeholder: hint, autocomplete: "off", size: 42 });
    const verdicts = menu("verdict", [["", "any"], ...VERDICTS.map((verdict) => [verdict, verdict])]);
    this.allColumns = view.bind("all-columns", checkbox("all-columns"), () => (showsAllAtFirst ? "1" : ""));
    this.verdictChooser = labelled("Verdict", view.bind("verdict", verdicts));
    const controls = [
      labelled("Filter", view.bind("filter", filter)),
      this.verdictChooser,
      labelled("All columns", this.allColumns),
    ];
    container.append(html("div", { class: "controls" }, ...controls, this.count), this.body);
    const load = contentLoader(this.body);
    view.watch(["lake", "filter", "verdict", "all-columns"], () => load(async () => this.#draw()));
  }

  #draw() {
    const hasVerdicts = lake.isMeasured && !lake.made.holds_boxes;
    this.verdictChooser.hidden = !hasVerdicts;
    this.count.textContent = "";
    const items = filteredShots();
    const isFiltered = items.length < lake.shots.length;
    const count = `${isFiltered ? `${whole(items.length)} of ` : ""}${counted(lake.shots.length, "shot")}`;
    this.count.textContent = hasVerdicts && items.length ? `${count}: ${verdictCounts(items)}` : count;
    const facts = Object.keys(lake.shots[0]?.facts ?? { video: null });
    const figures = figureNames().filter((key) => key !== "video");
    const table = (shots) => ({
      names: [...facts.map(savedFactName), ...figures],
      rows: shots.map((shot) => [...facts.map((name) => shot.facts[name]), ...figures.map((key) => shot[key])]),
    });
    const sql = () => shotSql(facts, figures, [], isFiltered ? items.map((shot) => shot.video) : null);
    const columns = shotColumns(this.allColumns.checked);
    const rowClass = (shot) => (hasVerdicts && withheld(shot) ? "withheld" : null);
    this.body.replaceChildren(
      dataTable({ id: "shots", title: "Shots", columns, items, rowClass, saved: { table, sql } }),
    );
  }
}
