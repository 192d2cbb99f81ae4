// The panel in which a user decides what counts in a video. Each decision is saved at once, as a version of the lake.

const DECISION_KEYS = [
  ["R", "Reject the picked track, or restore it"],
  ["[ ]", "Start or end the window at this frame"],
  ["D", "Draw the region of interest, or save it. Backspace takes back a corner"],
  ["Ctrl + Z", "Undo this tab's last decision"],
];

/** The text of the setting `roi` for clicked corners. Two corners make a rectangle. @param {number[][]} corners */
function roiText(corners) {
  if (corners.length > 2) return corners.map((corner) => corner.join(",")).join(" ");
  const [[x, y], [otherX, otherY]] = corners;
  return [Math.min(x, otherX), Math.min(y, otherY), Math.abs(x - otherX), Math.abs(y - otherY)].join(",");
}

/** The anchors at which a video's tracks are rejected. @param {Shot} shot @returns {string[]} */
const anchorsOf = (shot) => shot.facts.reject_tracks?.match(/\d+:\d+:\d+/g) ?? [];

/** The anchor that is nearest to a track's path. @param {string[]} anchors @param {PathStep[]} steps */
function nearestAnchor(anchors, steps) {
  const distance = (anchor) => {
    const [frame, x, y] = anchor.split(":").map(Number);
    const after = steps.find((step) => step.frame >= frame);
    const before = steps.findLast((step) => step.frame <= frame);
    if (!after || !before) return Infinity;
    const along = (frame - before.frame) / (after.frame - before.frame || 1);
    const [ownX, ownY] = before.place.map((at, axis) => at + along * (after.place[axis] - at));
    return Math.hypot(ownX - x, ownY - y);
  };
  return anchors.reduce((best, anchor) => (distance(anchor) < distance(best) ? anchor : best));
}

class Decisions {
  element = html("section", { id: "decisions", "aria-label": "Decisions" });
  /** The corners that have been clicked so far, while a region is being drawn. @type {?number[][]} */
  #corners = null;
  /** The field that has a value half typed, which drawing the panel again would submit. @type {?Element} */
  #typedIn = null;

  /** @param {Player} player @param {Journal} journal */
  constructor(player, journal) {
    this.player = player;
    this.journal = journal;
    player.side.append(this.element);
    player.inspector.actions = (track) => [this.#trackButton(track)];
    view.watch(["video", "screen", "edit"], () => this.#corners && this.#setCorners(null));
    view.watch(["video", "screen"], () => (this.#typedIn = null));
    view.watch(["lake", "video", "screen"], () => this.#draw());
    document.addEventListener("keydown", (event) => this.#onKey(event), { capture: true });
  }

  get #shot() {
    return lake.byName.get(this.player.video());
  }

  /** Saves settings of the video. Unless the tracks keep their numbers, the picked one is dropped. */
  #decide(settings, keepsNumbers = false) {
    return this.journal.decide(this.#shot.video, () => settings, keepsNumbers);
  }

  /** @param {(anchors: string[]) => string[]} change */
  #changeRejected(change) {
    return this.journal.decide(
      this.#shot.video,
      (shot) => ({ reject_tracks: change(anchorsOf(shot)).join(" ") }),
      true,
    );
  }

  /** @param {TrackDetail} track */
  #trackButton(track) {
    if (!this.journal.canDecide) return null;
    const isRejected = track.status === "rejected";
    const change = isRejected
      ? (anchors) => anchors.filter((anchor) => anchor !== nearestAnchor(anchors, pathOf(track)))
      : (anchors) => [...new Set([...anchors, track.anchor])];
    // The button of the track that was picked before stays on the page while the next one loads.
    const act = () =>
      this.player.inspector.detail === track
        ? this.#changeRejected(change)
        : notify(true, "The track is still loading.");
    return button(isRejected ? "Restore this track" : "Reject this track", act, { id: "reject" });
  }

  /** Starts, continues or with null ends the drawing of a region. @param {?number[][]} corners */
  #setCorners(corners) {
    const { player } = this;
    const click = (place) => {
      const corner = place.map((at, axis) => clamp(Math.round(at), 0, player.stage.size[axis]));
      this.#setCorners([...corners, corner]);
    };
    const draw = (pen) => {
      const [[x, y] = [], [otherX, otherY] = []] = corners;
      const outline =
        corners.length === 2
          ? [
              [x, y],
              [otherX, y],
              [otherX, otherY],
              [x, otherY],
            ]
          : corners;
      const path = pen.line([...outline, ...outline.slice(0, 1)]);
      for (const corner of corners) pen.circle(corner, 3, path);
      pen.stroke(path, "#f0e442");
    };
    this.#corners = corners;
    player.tool = corners && { click, draw };
    player.stage.element.classList.toggle("drawing", Boolean(corners));
    player.draw();
    this.#draw();
  }

  /** Begins a region, or saves the one that has been drawn. A region that cannot be saved stays on the stage. */
  async #drawOrSave() {
    if (!this.#corners) {
      this.#setCorners([]);
      this.player.stage.element.focus();
    } else if (this.#corners.length < 2) {
      notify(true, "Click two corners for a rectangle, or more for a polygon.");
    } else if (await this.#decide({ roi: roiText(this.#corners) })) {
      this.#setCorners(null);
    }
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!this.player.isShown() || !this.player.scene || !this.journal.canDecide || view.get("edit")) return;
    if (event.ctrlKey || event.metaKey || event.repeat || isTaken(event)) return;
    const actions = {
      r: () => byId("reject")?.click(),
      "[": () => byId("start-here").click(),
      "]": () => byId("end-here").click(),
      d: () => this.#drawOrSave(),
      escape: this.#corners && (() => this.#setCorners(null)),
      backspace: this.#corners && (() => this.#setCorners(this.#corners.slice(0, -1))),
    };
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** A field that shows a setting, and saves it when it is changed. An empty one clears it. */
  #field(name, label, placeholder, size) {
    const field = html("input", {
      id: name,
      type: "text",
      size,
      placeholder,
      autocomplete: "off",
      "aria-label": label,
    });
    field.value = this.#shot.facts[name] ?? "";
    field.addEventListener("input", () => (this.#typedIn = field));
    field.addEventListener("change", () => {
      if (this.#typedIn !== field) return;
      this.#typedIn = null;
      this.#decide({ [name]: field.value }, name === "min_diameter_px");
    });
    field.addEventListener("blur", () => {
      if (this.#typedIn !== field) return;
      this.#typedIn = null;
      setTimeout(() => this.#draw());
    });
    return field;
  }

  /** The shot's verdict, and the buttons that overrule it. @param {Shot} shot */
  #verdictRows(shot) {
    if (!lake.isMeasured || lake.made.holds_boxes) return [];
    const choice = (id, text, value) => {
      const isChosen = (shot.facts.accept_shot ?? "") === value;
      return button(text, () => this.#decide({ accept_shot: value }, true), { id, "aria-pressed": isChosen });
    };
    const counts = shot.fragments == null ? "" : counted(shot.fragments, "fragment");
    const choices = [
      choice("by-verdict", "By its verdict", ""),
      choice("accept", "Accept", "yes"),
      choice("leave-out", "Leave out", "no"),
    ];
    return [
      html(
        "div",
        { class: "heading" },
        html("h3", {}, "This shot"),
        verdictBadge(shot),
        html("p", { id: "shot-fragments" }, counts),
      ),
      html("p", { id: "shot-reasons", class: "hint" }, reasonsOf(shot)),
      html("div", { class: "controls", role: "group", "aria-label": "Whether the shot counts" }, ...choices),
    ];
  }

  /** The rejected places, each of which can be shown or restored. @param {Shot} shot */
  #rejectedRow(shot) {
    const anchors = anchorsOf(shot);
    const item = (anchor) => {
      const [frame, x, y] = anchor.split(":");
      const restore = () => this.#changeRejected((all) => all.filter((other) => other !== anchor));
      const show = button(anchor, () => view.set({ frame, x, y, zoom: 6 }), { title: "Show this place" });
      return html(
        "span",
        { class: "chip" },
        show,
        button("×", restore, { "aria-label": `Restore the track at ${anchor}` }),
      );
    };
    return (
      anchors.length > 0 &&
      html("div", { id: "rejected", class: "controls" }, html("b", {}, "Rejected"), ...anchors.map(item))
    );
  }

  #draw() {
    const shot = this.player.isShown() && this.#shot;
    if (!shot || this.#typedIn) return;
    const row = (heading, ...children) => html("div", { class: "controls" }, html("b", {}, heading), ...children);
    // The frame that was asked for may not be on the stage yet.
    const frame = () =>
      String(this.player.frameAt(this.player.positionOf(view.number("frame") ?? this.player.scene.frame)));
    const here = (id, text, name) =>
      button(text, () => this.#decide({ [name]: frame() }), { id, title: "At this frame" });
    const exclude = () => {
      const added = frame();
      const settings = ({ facts }) => ({ exclude_frames: [facts.exclude_frames, added].filter(Boolean).join(",") });
      return this.journal.decide(this.#shot.video, settings, false);
    };
    const drawing =
      this.#corners && html("p", { class: "hint" }, "Click two corners of a rectangle, or those of a polygon.");
    const fields = html(
      "fieldset",
      { disabled: this.journal.canDecide ? null : "" },
      ...this.#verdictRows(shot),
      row(
        "Window",
        ...[here("start-here", "From", "window_start"), this.#field("window_start", "First frame", "0", 3)],
        ...[here("end-here", "To", "window_end"), this.#field("window_end", "Last frame", shot.facts.frames - 1, 3)],
      ),
      row(
        "Exclude",
        button("This frame", exclude, { id: "exclude-here" }),
        this.#field("exclude_frames", "Excluded frames", "none", 12),
      ),
      row(
        "Region",
        button(this.#corners ? "Save" : "Draw", () => this.#drawOrSave(), { id: "draw-roi" }),
        this.#corners
          ? button("Cancel", () => this.#setCorners(null))
          : this.#field("roi", "Region of interest", "whole frame", 17),
      ),
      drawing,
      !lake.made?.holds_boxes &&
        row("Smallest", this.#field("min_diameter_px", "Smallest diameter", "any", 3), "px across"),
      this.#rejectedRow(shot),
    );
    const locked = !this.journal.canDecide && html("p", { class: "hint" }, "Decisions are made on the newest version.");
    refill(this.element, locked, fields);
  }
}
