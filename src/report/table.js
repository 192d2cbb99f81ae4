// The report's table of shots, with a row for each video and a column for each figure that any of them has.

/**
 * @typedef {Record<string, any>} Shot A row of the `shots` table, with the user's own columns under `facts`.
 *
 * @typedef {object} Column
 * @property {string} key
 * @property {string} heading
 * @property {string} unit
 * @property {(value: any) => string} format
 * @property {string} meaning
 * @property {(shot: Shot) => any} value
 */

/**
 * Each figure's key, heading, unit, format and meaning.
 * @type {[string, string, string, Column["format"], string][]}
 */
const FIGURES = [
  ["video", "Video", "", String, "The video's name"],
  ["campaign", "Campaign", "", String, "The campaign that it was ingested into"],
  ["quality", "Quality", "", String, "The verdict: good, doubtful or bad"],
  ["fragments", "Fragments", "", whole, "Tracks with the status of a fragment"],
  ["volume_mm3", "Volume", "mm³", figure, "The fragments' total volume, as estimated from their shapes"],
  ["mass_mg", "Mass", "mg", figure, "The fragments' total volume times the sheet's density"],
  ["pellet_share", "Share of pellet", "", percent, "The fragments' volume over the pellet's"],
  ["d50_mm", "Median size", "mm", figure, "Half of the fragments have a smaller diameter"],
  ["volume_d50_mm", "Median size by volume", "mm", figure, "Half of the volume is in fragments of smaller diameter"],
  ["d32_mm", "D32", "mm", figure, "The Sauter mean diameter"],
  ["mean_speed_m_s", "Mean speed", "m/s", figure, "The fragments' mean speed in the plane of the image"],
  ["speed_spread_m_s", "Speed spread", "m/s", figure, "The standard deviation of the fragments' speeds"],
  ["mean_angle_deg", "Mean direction", "degrees", figure, "0 is to the right, and 90 is up"],
  ["spray_angle_deg", "Spray angle", "degrees", figure, "The angle that holds the middle 90% of the directions"],
  ["parks_beta_per_mm", "Parks β", "per mm", figure, "The fitted parameter of Parks' size distribution"],
  ["parks_p_value", "Parks fit", "p-value", probability, "A small value says that the sizes do not follow the fit"],
  ["d50_px", "Median size", "px", figure, "Half of the fragments have a smaller diameter"],
  ["volume_d50_px", "Median size by volume", "px", figure, "Half of the volume is in fragments of smaller diameter"],
  ["mean_speed_px_frame", "Mean speed", "px/frame", figure, "The fragments' mean speed in the plane of the image"],
  ["used_frames", "Used", "frames", whole, "Frames that the figures rest on"],
  ["unlabelled_frames", "Unlabelled", "frames", whole, "Frames that have no mask"],
  ["excluded_frames", "Excluded", "frames", whole, "Frames that a user left out"],
  ["outside_window_frames", "Outside window", "frames", whole, "Frames before or after the chosen window"],
  ["corrected_frames", "Corrected", "frames", whole, "Frames whose mask a user replaced"],
  ["untracked_share", "On no track", "of mask", percent, "The share of mask area that is on no track"],
  ["fragment_share", "Fragment", "of mask", percent, "The share of mask area on fragments' tracks"],
  ["still_share", "Still", "of mask", percent, "The share of mask area on tracks that do not move"],
  ["dust_share", "Dust", "of mask", percent, "The share of mask area on tracks taken for dust"],
  ["merged_share", "Merged", "of mask", percent, "The share of mask area on tracks of merged blobs"],
  ["short_share", "Short", "of mask", percent, "The share of mask area on tracks too short to measure"],
  ["mid_view_starts", "Mid-view starts", "tracks", whole, "Tracks that start in mid-view, as broken tracks do"],
  ["largest_share", "Largest fragment", "of volume", percent, "The largest fragment's share of the volume"],
  ["estimated_share", "Size estimated", "of volume", percent, "The share of volume in fragments never seen clean"],
  ["half_pixel_volume_change", "Half a pixel", "of volume", percent, "The change if every edge moved out by 0.5 px"],
  ["problems", "Problems", "", String, "The reasons for the verdict"],
];

/** The 95% intervals, as text, of the figures that have one. @type {Record<string, (shot: Shot) => ?string>} */
const INTERVALS = {
  volume_d50_mm: (shot) => interval(shot.volume_d50_low_mm, shot.volume_d50_high_mm),
  mean_speed_m_s: (shot) => interval(shot.mean_speed_low_m_s, shot.mean_speed_high_m_s),
};

/** @type {Column[]} */
const COLUMNS = FIGURES.map(([key, heading, unit, format, meaning]) => {
  return { key, heading, unit, format, meaning, value: (shot) => shot[key] };
});

const partialBadge = () => badge("partly labelled", "Some frames have no mask, so this shot's figures are withheld");

/** Columns for the user's metadata, which is shown unrounded. @param {Shot[]} shots @returns {Column[]} */
function metadataColumns(shots) {
  const names = new Set(shots.flatMap((shot) => Object.keys(shot.facts ?? {})));
  return [...names].map((name) => ({
    key: `facts.${name}`,
    heading: name,
    unit: "",
    format: String,
    meaning: "From the shot sheet",
    value: (shot) => (Object.hasOwn(shot.facts ?? {}, name) ? shot.facts[name] : null),
  }));
}

/**
 * One figure's cell, with its interval if it has one.
 * @param {Shot} shot @param {Column} column @param {boolean} isText
 */
function cell(shot, column, isText) {
  const value = column.value(shot);
  const text = value == null ? MISSING : column.format(value);
  const range = INTERVALS[column.key]?.(shot);
  const isName = column.key === "video";
  return html(
    isName ? "th" : "td",
    { scope: isName ? "row" : null, class: isText ? "text" : null, "data-key": column.key },
    html("span", { title: value == null ? null : String(value) }, text),
    range && html("small", {}, ` (${range})`),
    isName && !shot.complete && partialBadge(),
  );
}

/** @param {Shot[]} shots */
function showTable(shots) {
  const candidates = [...COLUMNS, ...metadataColumns(shots)];
  const columns = candidates.filter(({ value }) => shots.some((shot) => value(shot) != null));
  const isText = columns.map(({ value }) => shots.some((shot) => typeof value(shot) === "string"));
  const rows = shots.map((shot) => {
    const cells = columns.map((column, i) => cell(shot, column, isText[i]));
    return { item: shot, element: html("tr", { class: shot.complete ? null : "partial" }, ...cells) };
  });
  const headings = columns.map(({ key, heading, unit, meaning, value }, i) => {
    const button = html("button", { type: "button" }, html("span", {}, heading), html("small", {}, unit));
    const th = html("th", { scope: "col", class: isText[i] ? "text" : null, title: meaning, "data-key": key }, button);
    return { element: th, value };
  });
  fillSortable(byId("shots"), headings, rows);
}
