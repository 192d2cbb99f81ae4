// A shot's verdict in words, and why a shot has no figures.

/** The verdicts from the worst to the best, as the pages tell them apart. */
const VERDICTS = ["bad", "doubtful", "no verdict", "left out", "good"];

/** @param {Shot} shot */
const isUnlabelled = (shot) => shot.unlabelled_frames === shot.facts.frames;

/** Why a shot has no figures, or null if it has them. @param {Shot} shot */
function withheld(shot) {
  if (shot.fragments != null) return null;
  if (shot.accepted === false) return "left out by a decision";
  if (shot.left_out) return "bad, so left out of the figures";
  if (isUnlabelled(shot)) return "not labelled";
  if (!shot.complete) return shot.problems ? "too many regions to track" : "only partly labelled";
  return `only ${counted(shot.used_frames, "usable frame")}, where tracking needs 3`;
}

/** One of `VERDICTS`. @param {Shot} shot */
const verdictOf = (shot) => (shot.accepted === false ? "left out" : (shot.quality ?? "no verdict"));

/** The verdict as a badge, whose text and not only its colour tells it. @param {Shot} shot */
function verdictBadge(shot) {
  const verdict = verdictOf(shot);
  const text = verdict === "bad" && shot.accepted ? "bad, accepted" : verdict;
  return html("span", { class: `verdict ${verdict.replace(" ", "-")}` }, text);
}

/** The reasons for a shot's verdict, or for its having none. @param {Shot} shot */
function reasonsOf(shot) {
  const missing =
    !shot.complete && !shot.problems ? `${counted(shot.unlabelled_frames, "frame")} without a mask` : null;
  return [withheld(shot), missing, shot.problems].filter(Boolean).join("; ") || null;
}

/** How many shots have each verdict, as text. @param {Shot[]} shots */
function verdictCounts(shots) {
  const byVerdict = Map.groupBy(shots, verdictOf);
  const present = VERDICTS.toReversed().filter((verdict) => byVerdict.has(verdict));
  return present.map((verdict) => `${whole(byVerdict.get(verdict).length)} ${verdict}`).join(", ");
}

/** The warnings, other than verdicts, that hold for the page's shots. @param {?string} outdated */
function shotWarnings(outdated) {
  const warning = (applies, text) => {
    const names = lake.shots.filter((shot) => applies(shot) && !isUnlabelled(shot)).map((shot) => shot.video);
    return names.length > 0 && `${text}: ${listing(names)}.`;
  };
  const ofMasks = [
    warning((shot) => shot.pellet_share > 1, "The fragments have more volume than the pellet"),
    warning((shot) => shot.facts.mm_per_px == null, "No scale, so sizes are in pixels and are not pooled"),
    warning((shot) => shot.facts.fps == null, "No frame rate, so speeds are in pixels a frame and are not pooled"),
  ];
  const all = [
    outdated && `The column '${lake.made.column}' is outdated: ${outdated}.`,
    ...(lake.made.holds_boxes ? [] : ofMasks),
  ];
  return all.filter(Boolean).map((text) => html("li", {}, text));
}
