// One frame with all that is drawn over it, and what lies at a place in it.

/** A click picks an object that is at most this many of the screen's pixels away. */
const PICK_REACH = 10;

class Scene {
  /** @type {?Overlay} */
  overlay = null;
  /** The labels that the shown ones are compared with. @type {?Overlay} */
  other = null;
  /** @type {?MaskLayer} */
  layer = null;
  /** @type {?(MaskLayer & {areas: number[]})} */
  compared = null;

  /** @param {string} video @param {number} frame @param {Picture} picture */
  constructor(video, frame, picture) {
    this.video = video;
    this.frame = frame;
    this.picture = picture;
  }

  /** @param {?Overlay} overlay @param {?Overlay} other */
  setLabels(overlay, other) {
    const pixels = this.picture.width * this.picture.height;
    this.overlay = overlay;
    this.other = other;
    this.layer = overlay?.runs ? statusLayer(overlay, pixels) : null;
    this.compared = other?.runs ? comparedLayer(this.layer?.labels ?? new Uint16Array(pixels), other.runs) : null;
  }

  /** The index of the pixel at a place, or null beyond the frame. @param {number[]} place */
  pixelAt([x, y]) {
    const { width, height } = this.picture;
    return x >= 0 && y >= 0 && x < width && y < height ? Math.floor(y) * width + Math.floor(x) : null;
  }

  /**
   * The objects in this frame, from the largest down.
   * @returns {{number: ?number, place: number[], radius: number, text: string}[]}
   */
  objects() {
    const ofMark = (mark) => {
      const [, , diameter, track] = mark;
      const scale = lake.byName.get(this.video).facts.mm_per_px;
      const size = scale == null ? `${figure(diameter)} px` : `${figure(diameter * scale)} mm`;
      const text = [track != null && `track ${track}`, STATUSES[statusOf(mark)][0], `${size} here`];
      return { number: track, place: fromCorner(mark), radius: diameter / 2, text: text.filter(Boolean).join(" · ") };
    };
    const ofBox = (box) => {
      const [left, top, right, bottom] = box.edges;
      const text = `${box.event == null ? "in no event" : `event ${box.event}`} · ${boxCaption(box)}`;
      const radius = Math.max(right - left, bottom - top) / 2;
      return { number: box.event, place: [(left + right) / 2, (top + bottom) / 2], radius, text };
    };
    const make = () =>
      this.overlay.boxes?.map(ofBox).sort((a, b) => b.radius - a.radius) ?? this.overlay.marks.map(ofMark);
    return this.overlay ? (this.allObjects ??= make()) : [];
  }

  /** The object whose mask covers a place, or else the nearest within reach. @param {number[]} place */
  objectAt(place, zoom) {
    const covering = this.objects()[this.layer?.labels[this.pixelAt(place)] - 2];
    const distance = (object) => Math.hypot(object.place[0] - place[0], object.place[1] - place[1]);
    const near = () => this.objects().filter((object) => distance(object) <= object.radius + PICK_REACH / zoom);
    const rank = (a, b) => (a.number == null) - (b.number == null) || distance(a) - distance(b);
    return covering ?? near().sort(rank)[0];
  }

  /** Draws all that is not pixels or masks. @param {Pen} pen @param {boolean} showsLabels @param {boolean} showsTrails */
  annotate(pen, showsLabels, showsTrails) {
    const { overlay, other } = this;
    if (overlay?.roi) drawRoi(pen, overlay.roi);
    if (showsTrails && overlay && !other) drawTrails(pen, overlay.marks);
    if (!showsLabels) return;
    const colourOf = (box) => (other ? COMPARED.own : classColour(box.class));
    if (other?.boxes)
      drawBoxes(
        pen,
        other.boxes,
        () => COMPARED.other,
        (box) => (box.score ?? 1) < 0.5,
      );
    if (overlay?.boxes) drawBoxes(pen, overlay.boxes, colourOf, (box) => box.event == null);
  }

  /** The legend's entries, each with a colour and a text. @param {string} otherName */
  legend(otherName) {
    const { overlay, other, compared } = this;
    if (!overlay) return [];
    if (other && !other.runs && !other.boxes) return [[COMPARED.other, `${otherName} has no labels in this frame`]];
    if (compared) {
      const [, own, others, both] = compared.areas;
      const union = own + others + both;
      const overlap = this.layer && union ? `, IoU ${(both / union).toFixed(3)}` : "";
      return [
        [COMPARED.both, `both: ${whole(both)} px${overlap}`],
        [COMPARED.own, `only ${lake.made.column}: ${whole(own)} px`],
        [COMPARED.other, `only ${otherName}: ${whole(others)} px`],
      ];
    }
    const ofOther = other ? [[COMPARED.other, `${otherName}: ${whole(other.boxes.length)}`]] : [];
    if (overlay.boxes) {
      const byClass = Map.groupBy(overlay.boxes, (box) => box.class);
      const entry = ([name, own]) => [other ? COMPARED.own : classColour(name), `${name}: ${whole(own.length)}`];
      const dashed = overlay.boxes.some((box) => box.event == null) ? [["transparent", "dashed: in no event"]] : [];
      return [...[...byClass].map(entry), ...dashed, ...ofOther];
    }
    const byStatus = Map.groupBy(overlay.marks, statusOf);
    const present = Object.entries(STATUSES).filter(([status]) => byStatus.has(status));
    const entries = present.map(([status, [name, colour]]) => [
      colour,
      `${name}: ${whole(byStatus.get(status).length)}`,
    ]);
    if (overlay.runs?.some((value, i) => i % 3 === 2 && value === 0)) entries.push(STATUSES.unmeasured.toReversed());
    return [...entries, ...ofOther];
  }
}

const CLASS_COLOURS = ["#e69f00", "#56b4e9", "#00d68f", "#f0e442", "#ff6a1a", "#e08bd0", "#7a7aff"];
/** The classes in the order in which the page has met them, so that each keeps its colour from frame to frame. */
const seenClasses = [];

/** @param {string} name */
function classColour(name) {
  if (!seenClasses.includes(name)) seenClasses.push(name);
  return CLASS_COLOURS[seenClasses.indexOf(name) % CLASS_COLOURS.length];
}
