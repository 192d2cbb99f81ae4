// The canvas on which a frame is shown, with panning and zooming by pointer and by keyboard. The address holds the zoom
// and the centre; without them, the frame is fitted to the stage.

/**
 * @typedef {object} Camera
 * @property {number} zoom The screen's pixels for each of the frame's.
 * @property {number} left The frame's coordinates at the stage's top left corner, with `top`.
 * @property {number} top
 * @property {number} width The stage's size on the screen, with `height`.
 * @property {number} height
 */

const MAX_ZOOM = 64;
const ZOOM_STEP = 1.5;
/** A press that moves further than this many pixels is a drag, and no click. */
const DRAG_PIXELS = 4;
/** Zoomed out, the canvas has up to this many pixels for each of the screen's, so that small objects are not skipped. */
const MAX_OVERSAMPLING = 2;

class Stage {
  canvas = html("canvas");
  element = html(
    "div",
    { id: "stage", tabindex: 0, role: "application", "aria-label": "Frame. The key ? lists the keys." },
    this.canvas,
    html("div", { class: "crosshair" }),
  );
  /** The frame's width and height. */
  size = [1, 1];
  #imageData = null;

  /**
   * @param {object} listeners
   * @param {() => void} listeners.onResize
   * @param {(place: number[]) => void} listeners.onClick Places are in the frame's pixels from its top left corner.
   * @param {(place: ?number[]) => void} listeners.onHover
   * @param {(place: number[]) => ?{move: Function, end: Function}} listeners.onPress A drag pans, unless this takes it.
   */
  constructor({ onResize, onClick, onHover, onPress }) {
    new ResizeObserver(onResize).observe(this.element);
    this.element.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    this.element.addEventListener("pointerleave", () => onHover(null));
    let press = null;
    this.element.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      press = { x: event.clientX, y: event.clientY, centre: this.centre(), isDrag: false };
      press.taker = event.shiftKey ? null : onPress(this.#placeOf(event));
      this.element.setPointerCapture(event.pointerId);
    });
    this.element.addEventListener("pointermove", (event) => {
      if (!press) return onHover(this.#placeOf(event));
      const moved = [event.clientX - press.x, event.clientY - press.y];
      press.isDrag ||= Math.hypot(...moved) > DRAG_PIXELS;
      const { zoom } = this.camera();
      const panned = press.centre.map((at, axis) => at - moved[axis] / zoom);
      if (press.isDrag && press.taker) press.taker.move(this.#placeOf(event));
      else if (press.isDrag) this.moveTo(panned, zoom);
    });
    this.element.addEventListener("pointerup", (event) => {
      if (press?.isDrag) press.taker?.end();
      else if (press) onClick(this.#placeOf(event));
      press = null;
    });
    this.element.addEventListener("pointercancel", () => {
      if (press?.isDrag) press.taker?.end();
      press = null;
    });
  }

  #fittingZoom() {
    return Math.min(this.element.clientWidth / this.size[0], this.element.clientHeight / this.size[1]) || 1;
  }

  /** The frame's coordinates at the middle of the stage, where the keyboard's crosshair is. */
  centre() {
    return ["x", "y"].map((name, axis) => clamp(view.number(name) ?? this.size[axis] / 2, 0, this.size[axis]));
  }

  /** @returns {Camera} */
  camera() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const fitting = this.#fittingZoom();
    const zoom = clamp(view.number("zoom") ?? fitting, fitting / 2, Math.max(MAX_ZOOM, fitting));
    const [x, y] = this.centre();
    return { zoom, width, height, left: x - width / 2 / zoom, top: y - height / 2 / zoom };
  }

  /** @param {number[]} centre @param {number} zoom */
  moveTo(centre, zoom) {
    const [x, y] = centre.map((at, axis) => Number(clamp(at, 0, this.size[axis]).toFixed(2)));
    view.set({ x, y, zoom: Number(zoom.toPrecision(5)) });
  }

  fit() {
    view.set({ x: null, y: null, zoom: null });
  }

  /** Zooms so that `place` stays where it is on the screen. Zooming out ends at the whole frame. */
  zoomBy(factor, place = this.centre()) {
    const old = this.camera().zoom;
    const zoom = Math.min(old * factor, Math.max(MAX_ZOOM, old));
    if (factor < 1 && zoom <= 1.001 * this.#fittingZoom()) return this.fit();
    this.moveTo(
      this.centre().map((at, axis) => place[axis] + ((at - place[axis]) * old) / zoom),
      zoom,
    );
  }

  /** Moves the view by this many of the screen's pixels. @param {number[]} by */
  pan(by) {
    const { zoom } = this.camera();
    this.moveTo(
      this.centre().map((at, axis) => at + by[axis] / zoom),
      zoom,
    );
  }

  #placeOf({ clientX, clientY }) {
    const box = this.element.getBoundingClientRect();
    const { left, top, zoom } = this.camera();
    return [left + (clientX - box.left) / zoom, top + (clientY - box.top) / zoom];
  }

  /** In a report, the wheel scrolls the page until the frame has been clicked. */
  #onWheel(event) {
    if (!lake.source.isLive && !event.ctrlKey && document.activeElement !== this.element) return;
    event.preventDefault();
    const notches = event.deltaY / (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 120 : 3);
    this.zoomBy(ZOOM_STEP ** -clamp(notches, -2, 2), this.#placeOf(event));
  }

  /**
   * Paints a frame, and returns the pen with which to draw over it, or null if the stage is out of sight.
   * @param {Picture} picture @param {Uint8Array} greys @param {?MaskLayer} layer @param {boolean} fills
   */
  paint(picture, greys, layer, fills) {
    this.size = [picture.width, picture.height];
    const camera = this.camera();
    const density = Math.max(devicePixelRatio, Math.min(1 / camera.zoom, MAX_OVERSAMPLING));
    const width = Math.round(camera.width * density);
    const height = Math.round(camera.height * density);
    if (!width || !height) return null;
    if (this.#imageData?.width !== width || this.#imageData.height !== height) {
      Object.assign(this.canvas, { width, height });
      this.#imageData = new ImageData(width, height);
    }
    const { left, top } = camera;
    const step = 1 / (camera.zoom * density);
    paint(this.#imageData, picture, greys, layer, { left, top, step, fills, line: Math.ceil(density - 0.1) });
    const context = this.canvas.getContext("2d");
    context.putImageData(this.#imageData, 0, 0);
    context.setTransform(density, 0, 0, density, 0, 0);
    Object.assign(this.canvas.dataset, { left, top, step });
    return new Pen(context, camera);
  }

  clear() {
    this.canvas.getContext("2d").reset();
  }
}
