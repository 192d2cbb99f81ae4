// The groups of shots in a comparison: their names, their SQL, and the table of their figures and fits.

const UNITS = { diameter_mm: "mm", diameter_px: "px", speed_m_s: "m/s", speed_px_frame: "px/frame" };
const FITS = { parks: "Parks", log_normal: "log-normal", rosin_rammler: "Rosin-Rammler" };

/** A comparison together with the videos that were asked for, which its charts and tables are made from. */
class Grouping {
  /** @param {Comparison} comparison @param {?string[]} videos Null stands for all of the page's. */
  constructor(comparison, videos) {
    this.comparison = comparison;
    this.videos = videos;
    this.groups = comparison.groups;
    this.hasScale = comparison.size === "diameter_mm";
    this.volumeSql = this.hasScale ? "f.volume_mm3" : "pi() / 6 * power(f.diameter_px, 3)";
    /** The SQL of the column `group`, which a pooled comparison fills with "all". */
    this.groupSql = comparison.by ? `v.${quoted(comparison.by)}` : "'all'";
  }

  /** What the column `group` of a saved file has. @param {Distribution} group */
  key(group) {
    return this.comparison.by ? group.value : "all";
  }

  /** @param {Distribution} group */
  name(group) {
    const { by } = this.comparison;
    if (!by) return group.videos.length === 1 ? group.videos[0] : counted(group.videos.length, "shot");
    return by === "video" ? group.value : `${by} = ${plain(group.value)}`;
  }

  /** The legend's entry for each group, if there are several. @param {(index: number) => Element} sample */
  keys(sample) {
    return this.comparison.by ? this.groups.map((group, i) => [sample(i), this.name(group)]) : [];
  }

  /** The FROM and WHERE clauses for the groups' shots as `s`, with `v` and their fragments as `f`. */
  fromSql(conditions, { join = "JOIN", indent = "" } = {}) {
    const lines = [
      `FROM ${viewOf("shots")} AS s`,
      "JOIN videos AS v ON v.video = s.video",
      `${join} ${viewOf("fragments")} AS f ON f.video = s.video`,
    ];
    const own = ["s.fragments IS NOT NULL", ...(this.hasScale ? ["v.mm_per_px IS NOT NULL"] : [])];
    return lines.join(`\n${indent}`) + whereSql([...own, ...conditions, ...scopeSql("s.video", this.videos)], indent);
  }
}

/**
 * The columns of the table of groups, each with the SQL that gives it.
 * @param {Grouping} grouping @returns {(Column & {sql: string})[]}
 */
function groupColumns(grouping) {
  const { size, speed, smallest, by } = grouping.comparison;
  const unit = UNITS[size];
  const column = (key, heading, own, format, value, sql) => ({ key, heading, unit: own, format, value, sql });
  const isDoubtful = (video) => lake.byName.get(video).quality !== "good";
  const byVolume = (name, more = "") => `${name}(f.${size}, ${grouping.volumeSql}${more})`;
  const parks = (field, heading, own, format) => {
    const sql = `parks_fit(f.${size}, ${smallest})['${field}']`;
    return column(`parks_${field}`, heading, own, format, (group) => group.parks?.[field], sql);
  };
  const fit = (name, field, i, heading, own) => {
    const sql = `${byVolume(`${name}_fit`)}['${field}']`;
    return column(`${name}_${field}`, heading, own, figure, (group) => group[name][1]?.[i], sql);
  };
  return [
    column("group", by ?? "Group", "", undefined, (group) => grouping.key(group), grouping.groupSql),
    column("shots", "Shots", "", whole, (group) => group.videos.length, "count(DISTINCT s.video)"),
    column(
      "doubtful_shots",
      "Not good",
      "shots",
      whole,
      (group) => group.videos.filter(isDoubtful).length,
      "count(DISTINCT CASE WHEN s.quality <> 'good' THEN s.video END)",
    ),
    column("fragments", "Fragments", "", whole, (group) => group.fragments, "count(f.track)"),
    column("volume", "Volume", `${unit}³`, figure, (group) => group.volume, `coalesce(sum(${grouping.volumeSql}), 0)`),
    column("d50", "Median size", unit, figure, (group) => group.medians[0], `weighted_quantile(f.${size}, 1, 0.5)`),
    column(
      "volume_d50",
      "Median by volume",
      unit,
      figure,
      (group) => group.medians[1],
      byVolume("weighted_quantile", ", 0.5"),
    ),
    column("mean_speed", "Mean speed", UNITS[speed], figure, (group) => group.mean_speed, `avg(f.${speed})`),
    parks("beta", "Parks β", `per ${unit}`, figure),
    parks("beta_error", "Error of β", `per ${unit}`, figure),
    parks("p_value", "Parks fit", "p-value", probability),
    fit("log_normal", "median", 0, "Log-normal median", `${unit}, by volume`),
    fit("log_normal", "gsd", 1, "Log-normal GSD", "by volume"),
    fit("rosin_rammler", "size", 0, "Rosin-Rammler size", `${unit}, by volume`),
    fit("rosin_rammler", "n", 1, "Rosin-Rammler n", "by volume"),
  ];
}

/** @param {Grouping} grouping */
function groupTable(grouping) {
  const columns = groupColumns(grouping);
  const suffixes = { volume: `${UNITS[grouping.comparison.size]}3`, mean_speed: grouping.comparison.speed.slice(6) };
  const sizes = ["d50", "volume_d50", "log_normal_median", "rosin_rammler_size"];
  for (const key of sizes) suffixes[key] = UNITS[grouping.comparison.size];
  for (const key of ["parks_beta", "parks_beta_error"]) suffixes[key] = `per_${UNITS[grouping.comparison.size]}`;
  const names = columns.map(({ key }) => (suffixes[key] ? `${key}_${suffixes[key]}` : key));
  const table = (groups) => ({ names, rows: groups.map((group) => columns.map((column) => column.value(group))) });
  const fields = columns.map(({ sql }, i) => `    ${sql} AS ${quoted(names[i])}`).join(",\n");
  const sql = () => `SELECT\n${fields}\n${grouping.fromSql([], { join: "LEFT JOIN" })}\nGROUP BY 1\nORDER BY 1`;
  return dataTable({ id: "groups", title: "Groups", columns, items: grouping.groups, saved: { table, sql } });
}
