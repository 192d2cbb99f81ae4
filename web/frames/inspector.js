// The panel beside a frame. It describes the picked track or thermal event, with a strip of its sightings. With none
// picked, it lists the video's doubtful frames or its events.

/** @typedef {{frame: number, place: number[], length: number, isClean: boolean}} PathStep */

const STRIP_SIGHTINGS = 8;
const STRIP_PIXELS = 68;

const SIZE_SOURCES = {
  clean: "Its size is the median of its clean sightings.",
  glimpse: "Its size is an estimate, from a few glimpses in a crowd.",
  blobs: "Its size is an estimate, since it is never seen apart from others.",
  border: "Its size is too small, since the border always cuts it.",
};

/** Why a track has its status. @param {TrackDetail} detail */
function statusReason({ status, path, pieces, parent, size_from, left_out }) {
  const reasons = {
    fragment: left_out ? "It would count, but its shot is left out." : "It counts in the shot's figures.",
    rejected: "A decision has taken it out of the figures.",
    pellet: "It is the largest object, and is in view before the fragments.",
    parent: `It breaks up in view. Its pieces count instead: tracks ${pieces.join(", ")}.`,
    short: `It is too short to be believed, with ${counted(path.length, "sighting")}.`,
    still: "It hardly moves beside the plume, or only links specks that flicker in place.",
    merged: "Other tracks account for it: it is a blob of them, or a piece of a broken one.",
    dust: "It is ragged, changes size, or lags and fades, as dust does.",
    noise: "It is a speck on no steady path, among many like it.",
    small: "It is below the video's min_diameter_px.",
  };
  const origin = parent == null ? "" : ` It broke off from track ${parent}.`;
  return `${reasons[status]}${origin} ${SIZE_SOURCES[size_from]}`;
}

/** An object's sightings. @param {TrackDetail | EventDetail} detail @returns {PathStep[]} */
function pathOf({ path, spots }) {
  if (path)
    return path.map(([frame, x, y, length, isClean]) => ({ frame, place: fromCorner([x, y]), length, isClean }));
  return rowsOf(spots).map(({ frame, x, y, box_width, box_height }) => {
    return { frame, place: [x, y], length: Math.max(box_width, box_height), isClean: true };
  });
}

/** A list of figures, each with its key, heading, text and unit. One with no value is left out. */
function figureList(figures) {
  const entry = ([key, heading, text, unit]) => {
    const value = html("dd", { "data-key": key }, html("span", {}, text), unit && ` ${unit}`);
    return html("div", {}, html("dt", {}, heading), value);
  };
  return html("dl", { class: "figures" }, ...figures.filter(([, , text]) => text !== MISSING).map(entry));
}

/** @param {TrackDetail} track @param {PathStep[]} steps */
function trackSummary(track, steps) {
  const [name, colour] = STATUSES[track.status];
  const clean = steps.filter((step) => step.isClean).length;
  return [
    html("h3", {}, `Track ${track.track}`, html("span", { class: "status", style: `--colour: ${colour}` }, name)),
    html("p", { id: "status-reason" }, statusReason(track)),
    figureList([
      ["diameter_mm", "Diameter", withError(track.diameter_mm, track.diameter_error_mm), "mm"],
      ["speed_m_s", "Speed", withError(track.speed_m_s, track.speed_error_m_s), "m/s"],
      ["volume_mm3", "Volume", figure(track.volume_mm3), "mm³"],
      ["mass_mg", "Mass", figure(track.mass_mg), "mg"],
      ["angle_deg", "Direction", figure(track.angle_deg), "degrees"],
      ["diameter_px", "Diameter", figure(track.diameter_px), "px"],
      ["speed_px_frame", "Speed", figure(track.speed_m_s == null ? track.speed_px_frame : null), "px/frame"],
      [
        "sightings",
        "Sightings",
        whole(steps.length),
        `in frames ${steps[0].frame}–${steps.at(-1).frame}, ${clean} clean`,
      ],
    ]),
  ];
}

/** @param {EventDetail} event */
function eventSummary(event) {
  const style = `--colour: ${classColour(event.class)}`;
  return [
    html(
      "h3",
      {},
      `Event ${event.event}`,
      html("span", { class: "status", style }, event.class),
      event.is_ufo && badge("UFO"),
    ),
    figureList([
      ["peak_c", "Peak", figure(event.peak_c), "°C"],
      ["peak", "Peak", whole(event.peak), "counts"],
      ["duration_s", "Duration", seconds(event.duration_s), "s"],
      ["hot_spots", "Hot spots", whole(event.hot_spots), `in frames ${event.first_frame}–${event.last_frame}`],
      ["speed_px_s", "Speed", figure(event.is_ufo ? event.speed_px_s : null), "px/s"],
      ["score", "Score", figure(event.score), ""],
    ]),
    temperatureCard(event),
  ];
}

/** Crops around a few of an object's sightings, all at one scale. A click on one goes to its frame. */
async function strip(video, steps) {
  const { width, height } = lake.byName.get(video).facts;
  const held = lake.source.heldFrames(video);
  const available = steps.filter((step) => !held || held.includes(step.frame));
  const count = Math.min(available.length, STRIP_SIGHTINGS);
  const chosen = Array.from(
    { length: count },
    (_, i) => available[Math.round((i * (available.length - 1)) / (count - 1 || 1))],
  );
  const lengths = steps.map((step) => step.length).sort((a, b) => a - b);
  const side = Math.max(Math.ceil(2 * lengths[lengths.length >> 1]), 16);
  const crop = async ({ frame, place, isClean }) => {
    const [left, top] = place.map((at) => Math.round(at - side / 2));
    const edges = [
      clamp(left, 0, width - 1),
      clamp(top, 0, height - 1),
      clamp(left + side, 1, width),
      clamp(top + side, 1, height),
    ];
    const picture = await lake.source.picture(video, frame, edges);
    const pixels = new ImageData(STRIP_PIXELS, STRIP_PIXELS);
    paint(pixels, picture, greysFor(picture), null, {
      left: left - edges[0],
      top: top - edges[1],
      step: side / STRIP_PIXELS,
    });
    const canvas = html("canvas", { width: STRIP_PIXELS, height: STRIP_PIXELS });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const title = `Frame ${frame}${isClean ? "" : ", merged or cut by the border"}`;
    const attributes = { value: frame, title, "aria-label": title, class: isClean ? null : "unclean" };
    return fill(
      button("", () => view.set({ frame }), attributes),
      {},
      [canvas, html("small", {}, String(frame))],
    );
  };
  return html(
    "div",
    { id: "strip", role: "group", "aria-label": "Sightings" },
    ...(await Promise.all(chosen.map(crop))),
  );
}

/** What to look at in a video. @param {string} video @param {Landmarks} landmarks */
function landmarkList(video, { doubtful, events }) {
  if (events) {
    const link = (row, text) => videoLink(text, video, row.peak_frame, row.event);
    const items = rowsOf(events);
    const peak = items.some((row) => row.peak_c != null) ? "peak_c" : "peak";
    const others = [peak, "class", "duration_s"].map((key) => EVENT_COLUMNS.find((column) => column.key === key));
    const columns = [{ key: "event", heading: "Event", content: link }, ...others];
    const saved = { table: (rows) => tableOf(events.names, rows), sql: () => eventSql(events.names, [video]) };
    const table = items.length ? dataTable({ id: "video-events", title: "Events", columns, items, saved }) : null;
    return [html("h3", {}, counted(items.length, "event")), table];
  }
  const frames = doubtful.map((frame) => button(String(frame), () => view.set({ frame })));
  return [
    html("p", { class: "hint" }, "Click an object, or press N, for its size, speed and track."),
    frames.length > 0 && html("div", { id: "doubtful-frames", class: "controls" }, "Doubtful frames", ...frames),
  ];
}

class Inspector {
  element = html("div", { id: "inspector" });
  /** The picked object's details, once they have come. @type {?(TrackDetail | EventDetail)} */
  detail = null;
  /** @type {PathStep[]} */
  steps = [];
  /** Gives the buttons that act on a track. @type {(detail: TrackDetail) => Child[]} */
  actions = () => [];

  /** @param {() => void} onPath Hears that `steps` has changed. */
  constructor(onPath) {
    this.onPath = onPath;
    this.load = contentLoader(this.element);
  }

  /** @param {string} video @param {?number} number */
  show(video, number) {
    this.detail = null;
    this.steps = [];
    this.onPath();
    return this.load(async (isStale) => {
      if (!lake.made) return refill(this.element);
      if (number == null) {
        const landmarks = await lake.source.landmarks(video);
        return isStale() || refill(this.element, ...landmarkList(video, landmarks));
      }
      const detail = await lake.source.object(video, number);
      if (isStale()) return;
      this.detail = detail;
      this.steps = pathOf(detail);
      this.onPath();
      const [heading, ...summary] = detail.path ? trackSummary(detail, this.steps) : eventSummary(detail);
      const close = button("×", () => view.set({ object: null }), {
        id: "unpick",
        "aria-label": "Pick nothing",
        title: "Escape",
      });
      const place = html("div", { id: "strip" });
      refill(
        this.element,
        html("div", { class: "heading" }, heading, close),
        ...summary,
        place,
        ...(detail.path ? this.actions(detail) : []),
      );
      const crops = await strip(video, this.steps);
      if (isStale()) return;
      place.replaceWith(crops);
      this.markFrame(view.number("frame"));
    });
  }

  /** Marks the crop of the frame that is shown. @param {?number} frame */
  markFrame(frame) {
    for (const crop of this.element.querySelectorAll("#strip button")) crop.ariaCurrent = Number(crop.value) === frame;
  }
}
