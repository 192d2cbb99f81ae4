// Parts of the SQL that a chart or table shows as its source. The page never runs it, and tests check that it gives the
// saved rows.

/** A value as a literal. @param {string | number} value */
const literal = (value) => (typeof value === "number" ? String(value) : `'${value.replaceAll("'", "''")}'`);

/** A column's name, in quotes. @param {string} name */
const quoted = (name) => `"${name.replaceAll('"', '""')}"`;

/** A view over the page's column, such as `shots('mask')`. @param {string} name */
const viewOf = (name) => `${name}(${literal(lake.made.column)})`;

/**
 * The conditions that keep a query to some of the page's videos, or with null, to all of them.
 * @param {string} column Where the query has the video's name. @param {?string[]} videos
 */
function scopeSql(column, videos) {
  if (videos) return [videos.length ? `${column} IN (${videos.map(literal).join(", ")})` : "false"];
  return lake.predicate ? [`${column} IN (SELECT video FROM videos WHERE (\n${lake.predicate}\n))`] : [];
}

/** A WHERE clause on a line of its own, or nothing. @param {string[]} conditions */
function whereSql(conditions, indent = "") {
  return conditions.length ? `\n${indent}WHERE ${conditions.join(`\n${indent}    AND `)}` : "";
}
