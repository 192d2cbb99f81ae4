// The report's frame viewer, which shows frames with their masks and tracks, and thumbnails of the most doubtful
// frames. A sighting is one region in one frame, and is clean if its size can be measured there.

/**
 * @typedef {object} Mark One region of a mask. The centre of the top left pixel is (0, 0).
 * @property {number} x
 * @property {number} y
 * @property {number} diameter
 * @property {?number} track
 * @property {?string} status
 * @property {boolean} clean
 * @property {?[number, number]} before
 * @property {?[number, number]} after
 *
 * @typedef {object} Frame
 * @property {string} video
 * @property {number} frame
 * @property {?number} time_s
 * @property {number} width
 * @property {number} height
 * @property {string} jpeg In base64.
 * @property {?number[]} mask Lengths of background and foreground runs in turn, row by row.
 * @property {?[number, number][]} roi The corners of the region of interest.
 * @property {"used" | "unlabelled" | "excluded" | "outside_window"} state
 * @property {boolean} corrected
 * @property {?string} reason
 * @property {Mark[]} marks
 */

/** The names of the tracks' statuses, in the order of drawing, so that fragments do not hide what is doubtful. */
const STATUSES = {
  fragment: "fragment",
  pellet: "intact pellet",
  parent: "breaks up",
  small: "below the smallest size",
  rejected: "rejected",
  still: "still",
  dust: "dust",
  merged: "merged",
  short: "short track",
  noise: "noise",
  untracked: "on no track",
};
const STATES = { unlabelled: "unlabelled", excluded: "excluded", outside_window: "outside the window" };
const MASK_RGB = [0, 158, 115];
const MASK_ALPHA = { edge: 255, inside: 120 };
const HOVER_REACH_PX = 12;

/** @param {Mark} mark */
const statusOf = (mark) => mark.status ?? "untracked";

/** A mask as a canvas, with a solid edge and a translucent inside. @param {Frame} frame */
function maskLayer({ mask, width, height }) {
  const inside = new Uint8Array(width * height);
  let start = 0;
  mask?.forEach((length, i) => {
    inside.fill(i % 2, start, start + length);
    start += length;
  });
  const pixels = new ImageData(width, height);
  for (let i = inside.indexOf(1); i >= 0; i = inside.indexOf(1, i + 1)) {
    const x = i % width;
    const surrounded = x > 0 && x < width - 1 && inside[i - 1] & inside[i + 1] & inside[i - width] & inside[i + width];
    pixels.data.set(MASK_RGB, 4 * i);
    pixels.data[4 * i + 3] = surrounded ? MASK_ALPHA.inside : MASK_ALPHA.edge;
  }
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d").putImageData(pixels, 0, 0);
  return layer;
}

/** The SVG path of a circle around a region, clear of the region's edge. @param {Mark} mark */
function ring({ x, y, diameter }) {
  const r = 0.6 * diameter + 3;
  return `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
}

/** The SVG path from a region to its track's previous and next positions. @param {Mark} mark */
function trail({ x, y, before, after }) {
  return [before, after].map((end) => (end ? `M${x} ${y}L${end[0]} ${end[1]}` : "")).join("");
}

/** All marks as a few paths for each status, as thousands of elements would be slow. @param {Mark[]} marks */
function markLayers(marks) {
  /** @param {string} name @param {Mark[]} chosen @param {(mark: Mark) => string} shape */
  const path = (name, chosen, shape) => svg("path", { class: name, d: chosen.map(shape).join("") });
  return Object.keys(STATUSES).flatMap((status) => {
    const own = marks.filter((mark) => statusOf(mark) === status);
    if (!own.length) return [];
    /** @param {Mark} mark */
    const isUnclean = (mark) => mark.track != null && !mark.clean;
    return svg(
      "g",
      { class: status },
      path("trail", own, trail),
      path("halo", own, ring),
      path("clean", own.filter((mark) => !isUnclean(mark)), ring),
      path("unclean", own.filter(isUnclean), ring),
    );
  });
}

/** One drawn frame: its pixels on a canvas, and its marks as vectors over that, which stay sharp at any zoom. */
class Picture {
  canvas = /** @type {HTMLCanvasElement} */ (html("canvas"));
  overlay = svg("svg", { "aria-hidden": true });
  element = html("div", { class: "picture" }, this.canvas, this.overlay);
  #requests = 0;

  /** @param {Frame} frame @param {boolean} withMask @param {Mark[]} marks */
  async draw(frame, withMask, marks) {
    const request = ++this.#requests;
    this.element.setAttribute("aria-busy", "true");
    const image = new Image();
    image.src = `data:image/jpeg;base64,${frame.jpeg}`;
    await image.decode();
    // Images may finish decoding out of order.
    if (request !== this.#requests) return;

    const { width, height, roi } = frame;
    Object.assign(this.canvas, { width, height });
    const context = this.canvas.getContext("2d");
    context.drawImage(image, 0, 0, width, height);
    if (withMask) context.drawImage(maskLayer(frame), 0, 0);

    this.overlay.setAttribute("viewBox", `-0.5 -0.5 ${width} ${height}`);
    this.overlay.replaceChildren(...markLayers(marks));
    if (roi) {
      const points = roi.map(([x, y]) => `${x - 0.5},${y - 0.5}`).join(" ");
      this.overlay.append(svg("polygon", { points, class: "halo" }), svg("polygon", { points, class: "roi" }));
    }
    this.element.setAttribute("aria-busy", "false");
  }

  /** The mark under the pointer, if there is one. @param {Mark[]} marks @param {PointerEvent} pointer */
  nearest(marks, pointer) {
    const box = this.canvas.getBoundingClientRect();
    const zoom = box.width / this.canvas.width;
    const [x, y] = [(pointer.clientX - box.left) / zoom - 0.5, (pointer.clientY - box.top) / zoom - 0.5];
    /** @param {Mark} mark */
    const distance = (mark) => Math.hypot(mark.x - x, mark.y - y);
    const near = marks.filter((mark) => distance(mark) <= mark.diameter / 2 + HOVER_REACH_PX / zoom);
    return near.sort((a, b) => distance(a) - distance(b)).at(0);
  }
}

/** @param {Mark} mark */
function describeMark(mark) {
  const parts = [STATUSES[statusOf(mark)], `${figure(mark.diameter)} px`];
  if (mark.track != null) parts.unshift(`track ${mark.track}`);
  if (mark.track != null && !mark.clean) parts.push("not clean");
  return parts.join(" · ");
}

/** @param {Frame} frame */
function describeFrame({ frame, time_s, state, corrected, reason }) {
  return [
    html("strong", {}, `Frame ${frame}`),
    time_s != null && ` at ${Number((1000 * time_s).toFixed(4))} ms`,
    state !== "used" && badge(STATES[state], "This frame is in none of the figures"),
    corrected && badge("corrected", "A user replaced this frame's mask"),
    reason && html("span", { class: "reason" }, reason),
  ];
}

/** The large picture, with the controls that step through frames and zoom. */
class Viewer {
  picture = new Picture();
  stage = byId("stage");
  pointed = svg("path", { class: "pointed" });
  index = 0;

  /** @param {Frame[]} frames In order of video and frame. */
  constructor(frames) {
    this.frames = frames;
    this.videos = [...new Set(frames.map((frame) => frame.video))];
    this.stage.append(this.picture.element);
    byId("video").append(...this.videos.map((video) => html("option", {}, video)));
    const keys = { mask: "mask", ...STATUSES, unclean: "not clean", trail: "to the previous and next sighting" };
    if (frames.some((frame) => frame.roi)) keys.roi = "region of interest";
    byId("legend").append(...Object.entries(keys).map(([name, text]) => html("li", { class: name }, text)));
    this.listen();
  }

  listen() {
    byId("previous").addEventListener("click", () => this.step(-1));
    byId("next").addEventListener("click", () => this.step(1));
    byId("slider").addEventListener("input", ({ target }) => this.show(target.valueAsNumber));
    byId("video").addEventListener("change", ({ target }) => {
      const [first] = this.span(this.videos[target.selectedIndex]);
      this.show(first);
    });
    byId("zoom").addEventListener("change", ({ target }) => this.zoom(Number(target.value)));
    for (const id of ["show-masks", "show-tracks"]) byId(id).addEventListener("change", () => this.show(this.index));
    this.stage.addEventListener("pointerleave", () => this.point(null));
    this.stage.addEventListener("pointerdown", (event) => this.point(event));
    this.stage.addEventListener("pointermove", (event) => {
      const dragging = event.buttons === 1 && event.pointerType === "mouse";
      if (dragging) this.stage.scrollBy(-event.movementX, -event.movementY);
      this.point(dragging ? null : event);
    });
    document.addEventListener("keydown", (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const taken = event.altKey || event.ctrlKey || event.metaKey || event.target.closest("#slider, .scroller");
      if (!by || taken) return;
      event.preventDefault();
      this.step(by);
    });
  }

  /** The indices of a video's first and last frames. @param {string} video */
  span(video) {
    const videos = this.frames.map((frame) => frame.video);
    return [videos.indexOf(video), videos.lastIndexOf(video)];
  }

  /** Moves by this many frames, within the video. @param {number} by */
  step(by) {
    if (this.frames[this.index + by]?.video === this.frames[this.index].video) this.show(this.index + by);
  }

  /** @param {number} index */
  show(index) {
    this.index = index;
    const frame = this.frames[index];
    const [min, max] = this.span(frame.video);
    byId("video").selectedIndex = this.videos.indexOf(frame.video);
    Object.assign(byId("slider"), { min, max, value: index, ariaValueText: `frame ${frame.frame}` });
    byId("previous").disabled = index === min;
    byId("next").disabled = index === max;
    byId("caption").replaceChildren(html("span", {}, ...describeFrame(frame)));
    byId("frames-note").textContent = `The report holds ${counted(max - min + 1, "frame")} of this video.`;
    for (const button of byId("thumbnails").children) button.ariaCurrent = Number(button.value) === index;
    this.stage.style.setProperty("--aspect", frame.width / frame.height);
    this.point(null);
    this.picture.draw(frame, byId("show-masks").checked, byId("show-tracks").checked ? frame.marks : []);
  }

  /** Zooms about the middle of the view. @param {number} factor */
  zoom(factor) {
    const { stage } = this;
    const x = (stage.scrollLeft + stage.clientWidth / 2) / stage.scrollWidth;
    const y = (stage.scrollTop + stage.clientHeight / 2) / stage.scrollHeight;
    stage.style.setProperty("--zoom", factor);
    stage.classList.toggle("zoomed", factor > 1);
    stage.scrollTo(x * stage.scrollWidth - stage.clientWidth / 2, y * stage.scrollHeight - stage.clientHeight / 2);
  }

  /** Highlights the mark under the pointer, and shows its tooltip. @param {?PointerEvent} pointer */
  point(pointer) {
    const mark = pointer && this.picture.nearest(this.frames[this.index].marks, pointer);
    const tooltip = byId("tooltip");
    tooltip.hidden = !mark;
    this.pointed.remove();
    if (!mark) return;
    this.pointed.setAttribute("d", ring(mark) + trail(mark));
    this.picture.overlay.append(this.pointed);
    tooltip.textContent = describeMark(mark);
    // The width is measured at the left edge, where the text does not wrap.
    tooltip.style.left = "0";
    const room = document.documentElement.clientWidth - tooltip.offsetWidth;
    tooltip.style.left = `${Math.min(pointer.clientX + 14, room)}px`;
    tooltip.style.top = `${pointer.clientY + 16}px`;
  }
}

/**
 * A small picture of a frame, which opens it in the viewer.
 * @param {Viewer} viewer @param {number} index @param {boolean} isCampaign
 */
function thumbnail(viewer, index, isCampaign) {
  const frame = viewer.frames[index];
  const picture = new Picture();
  picture.draw(frame, true, frame.marks.filter((mark) => mark.status !== "fragment"));
  const name = html("strong", {}, isCampaign ? `${frame.video}, frame ${frame.frame}` : `Frame ${frame.frame}`);
  const reason = html("small", {}, frame.reason);
  const button = html("button", { type: "button", class: "card", value: index }, picture.element, name, reason);
  button.addEventListener("click", () => {
    viewer.show(index);
    byId("viewer").scrollIntoView({ block: "nearest" });
  });
  return button;
}

/** @param {Frame[]} frames @param {number[]} doubtful @param {boolean} isCampaign */
function showFrames(frames, doubtful, isCampaign) {
  byId("doubtful").hidden = !doubtful.length;
  if (!frames.length) {
    byId("viewer").replaceWith(emptyNote("This report holds no frames."));
    return;
  }
  const viewer = new Viewer(frames);
  byId("thumbnails").append(...doubtful.map((index) => thumbnail(viewer, index, isCampaign)));
  viewer.show(doubtful[0] ?? 0);
}
