// The entry point of the page for a column of masks. It reads the embedded data and fills each section. A shot is one
// video of a shattered pellet, and a campaign is any other number of shots.

/**
 * @typedef {object} Report
 * @property {string} title
 * @property {Made} made
 * @property {string[]} warnings
 * @property {?Changes} changes
 * @property {Shot[]} shots
 * @property {Distribution[]} distributions
 * @property {Frame[]} frames
 * @property {number[]} doubtful Indices into `frames`, the most doubtful first.
 */

/** The headline tiles of a single shot. @param {Shot} shot */
function shotHeadline(shot) {
  /** @param {string} key @param {Child} [note] */
  const show = (key, note) => {
    const { heading, unit, format } = COLUMNS.find((column) => column.key === key);
    const range = INTERVALS[key]?.(shot);
    return tile(key, heading, format(shot[key]), unit, range ? `95%: ${range}` : note);
  };
  /** @param {string} key @param {string} inPixels */
  const calibrated = (key, inPixels) => {
    return shot[key] == null && shot[inPixels] != null ? show(inPixels, "not calibrated") : show(key);
  };
  /** @param {string} key @param {string} text */
  const share = (key, text) => shot[key] != null && `${percent(shot[key])} ${text}`;
  return [
    show("fragments", `in ${counted(shot.used_frames, "frame")}`),
    show("volume_mm3", share("pellet_share", "of the pellet") || share("largest_share", "in the largest")),
    calibrated("d50_mm", "d50_px"),
    calibrated("volume_d50_mm", "volume_d50_px"),
    calibrated("mean_speed_m_s", "mean_speed_px_frame"),
    show("untracked_share", share("fragment_share", "on fragments")),
  ];
}

/**
 * The headline tiles of a campaign. A total says how many shots are in it, as some may lack the figure.
 * @param {Shot[]} shots
 */
function campaignHeadline(shots) {
  const complete = shots.filter((shot) => shot.complete);
  const partial = shots.length - complete.length;
  /** @param {string} key @param {string} heading @param {Column["format"]} format @param {string} unit */
  const total = (key, heading, format, unit = "") => {
    const values = complete.map((shot) => shot[key]).filter((value) => value != null);
    return tile(key, heading, format(values.length ? sum(values) : null), unit, `in ${counted(values.length, "shot")}`);
  };
  return [
    tile("shots", "Shots", whole(shots.length), "", partial ? `${whole(partial)} partly labelled` : "fully labelled"),
    total("fragments", "Fragments", whole),
    total("volume_mm3", "Volume", figure, "mm³"),
    total("used_frames", "Frames used", whole),
  ];
}

/** @param {Report} report */
function showReport({ title, made, warnings, changes, shots, distributions, frames, doubtful }) {
  const isCampaign = shots.length !== 1;
  document.title = `${title} · framelake report`;
  byId("title").textContent = title;
  if (!isCampaign && !shots[0].complete) byId("title").append(partialBadge());
  byId("headline").append(...(isCampaign ? campaignHeadline(shots) : shotHeadline(shots[0])));
  byId("provenance").append(...provenance(made));
  byId("warnings").append(...warnings.map((warning) => html("li", {}, warning)));
  showChanges(changes, shots.length);
  showFrames(frames, doubtful, isCampaign);
  showDistributions(distributions, isCampaign);
  showTable(shots);
}

showReport(JSON.parse(byId("data").textContent));
