// The entry point of the page for a column of masks. It reads the embedded data and fills each section. A shot is one
// video of a shattered pellet, and a campaign is any other number of shots.

/** The headline tiles of a single shot. @param {Shot} shot */
function shotHeadline(shot) {
  /** @param {string} key @param {Child} [note] */
  const show = (key, note) => {
    const { heading, unit, format } = COLUMNS.find((column) => column.key === key);
    const range = intervalOf(shot, key);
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
  const complete = shots.filter((shot) => !withheld(shot));
  /** @param {string} key @param {string} heading @param {Column["format"]} format @param {string} unit */
  const total = (key, heading, format, unit = "") => {
    const values = complete.map((shot) => shot[key]).filter((value) => value != null);
    return tile(key, heading, format(values.length ? sum(values) : null), unit, `in ${counted(values.length, "shot")}`);
  };
  return [
    tile("shots", "Shots", whole(shots.length), "", verdictCounts(shots)),
    total("fragments", "Fragments", whole),
    total("volume_mm3", "Volume", figure, "mm³"),
    total("used_frames", "Frames used", whole),
  ];
}

/** Names each shot that is not good, the worst first, with the reasons. */
function showVerdicts() {
  const rank = (shot) => VERDICTS.indexOf(verdictOf(shot));
  const others = lake.shots.filter((shot) => verdictOf(shot) !== "good").sort((a, b) => rank(a) - rank(b));
  const item = (shot) => {
    const name = html("strong", {}, videoLink(shot.video, shot.video));
    return html("li", {}, verdictBadge(shot), name, html("span", {}, reasonsOf(shot)));
  };
  const proviso = "No check has found trouble, which is no proof: look at the masks.";
  byId("verdict-counts").textContent = `${verdictCounts(lake.shots)}. ${others.length ? "" : proviso}`;
  byId("verdict-list").append(...others.map(item));
  byId("verdict-list").hidden = !others.length;
}

function showReport(report) {
  const { made, predicate, by } = report;
  Object.assign(lake, { version: made.lake_version, made, predicate, by });
  lake.setShots(report.videos, report.shots);
  lake.source = new ReportSource(report);
  const { shots } = lake;
  const title = shots.length === 1 ? shots[0].video : counted(shots.length, "shot");
  document.title = `${title} · framelake report`;
  byId("title").textContent = title;
  byId("provenance").append(...provenance(made));
  showVerdicts();
  byId("warnings").append(...shotWarnings(report.outdated));
  byId("headline").append(...(shots.length === 1 ? shotHeadline(shots[0]) : campaignHeadline(shots)));
  showChanges(report.changes, shots.length);
  showPictures(report);
  new Distributions(byId("distributions"));
  new ShotTable(byId("shot-table"), true);
  view.announce("lake");
}

showReport(JSON.parse(byId("data").textContent));
