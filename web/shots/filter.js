// The filter of the table of shots. It is words to find, and conditions such as `shatter_angle_deg >= 20`.

const FILTER_TERM = /([A-Za-z_]\w*)\s*(<=|>=|!=|<>|=|<|>)\s*("[^"]*"|'[^']*'|[^\s"']+)|"([^"]*)"|(\S+)/g;
const OPERATORS = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<>": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

/** The test for one condition. As in SQL, a shot with no value never passes. */
function conditionTest(name, operator, text) {
  const [first] = lake.shots;
  const key = name.toLowerCase();
  const isFigure = key in first && key !== "facts";
  if (!isFigure && !(key in first.facts)) throw new Refusal(`There is no column '${name}'.`);
  const valueOf = (shot) => (isFigure ? shot[key] : shot.facts[key]);
  const wanted = text.replace(/^(["'])(.*)\1$/s, "$2");
  const isNumeric = lake.shots.some((shot) => typeof valueOf(shot) === "number");
  if (isNumeric && !Number.isFinite(Number(wanted || NaN))) {
    throw new Refusal(`${key} holds numbers, and '${wanted}' is not one. Write a decimal point, and no unit.`);
  }
  const order = (value) => {
    if (isNumeric) return value - Number(wanted);
    const [own, other] = [String(value).toLowerCase(), wanted.toLowerCase()];
    return own === other ? 0 : NATURAL_ORDER.compare(own, other) || (own < other ? -1 : 1);
  };
  return (shot) => valueOf(shot) != null && OPERATORS[operator](order(valueOf(shot)));
}

/** The test for a word, which may be anywhere in the name, the verdict, its reasons or the sheet's text. */
function wordTest(word) {
  const names = ["video", ...sheetNames()];
  const texts = (shot) => [shot.quality, shot.problems, ...names.map((name) => shot.facts[name])];
  return (shot) =>
    texts(shot).some((text) => typeof text === "string" && text.toLowerCase().includes(word.toLowerCase()));
}

/** The shots that pass the filter and have the chosen verdict. A filter that cannot be read is refused. */
function filteredShots() {
  if (!lake.shots.length) return [];
  const terms = [...view.get("filter", "").matchAll(FILTER_TERM)];
  const tests = terms.map(([, name, operator, value, phrase, word]) => {
    return name ? conditionTest(name, operator, value) : wordTest(phrase ?? word);
  });
  const verdict = lake.isMeasured && !lake.made.holds_boxes && view.get("verdict");
  if (verdict) tests.push((shot) => verdictOf(shot) === verdict);
  return lake.shots.filter((shot) => tests.every((test) => test(shot)));
}
