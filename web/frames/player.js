// The player, which loads and shows the frame that the address names, with its labels and the picked object.

const FRAME_STATES = { unlabelled: "unlabelled", excluded: "excluded", outside_window: "outside the window" };
/** A frame waits this long for its labels, and is then shown without them while its video is being tracked. */
const LABEL_PATIENCE_MS = 400;
/** While playing, this many frames are asked for ahead. */
const PREFETCHED_FRAMES = 2;

class Player {
  /** @type {?Scene} */
  scene = null;
  /**
   * While a tool is set, it gets the clicks and draws over the frame. It may take drags, and show a draft's labels.
   * @type {?{click: Function, draw: Function, press?: Function, hover?: Function, labels?: () => ?Draft}}
   */
  tool = null;
  isPlaying = false;
  caption = html("p", { id: "caption" });
  readout = html("p", { id: "readout" });
  legend = html("ul", { id: "legend", class: "legend" });
  #pointer = null;
  #temperatures = null;
  /** The promise of the loads that are under way, and whether the choices have changed since the last began. */
  #loading = null;
  #isDirty = false;

  /** @param {Element} container @param {() => boolean} isShown */
  constructor(container, isShown = () => true) {
    this.isShown = isShown;
    this.stage = new Stage({
      onResize: () => this.draw(),
      onClick: (place) => this.click(place),
      onPress: (place) => this.tool?.press?.(place),
      onHover: (place) => {
        this.#readOut((this.#pointer = place));
        this.tool?.hover?.(place);
      },
    });
    this.inspector = new Inspector(() => this.#follow());
    this.controls = new PlayerControls(this);
    this.side = html("aside", { "aria-label": "Details" }, this.inspector.element);
    const status = html("div", { class: "status-line" }, this.caption, this.readout);
    const main = html(
      "div",
      { class: "screen" },
      this.controls.top,
      this.stage.element,
      this.controls.bottom,
      status,
      this.legend,
    );
    this.element = html("div", { id: "player", class: "card" }, main, this.side);
    this.awaitLabels = loader(this.legend);
    container.append(this.element);
    document.addEventListener("keydown", (event) => this.isShown() && this.controls.onKey(event));
    view.watch(["video", "screen"], () => this.isPlaying && this.togglePlaying());
    view.watch(["lake", "screen", "video", "frame", "against"], () => this.#reload());
    view.watch(["lake", "screen", "video", "object"], () => this.#inspect());
    view.watch(["zoom", "x", "y", "masks", "tracks", "black", "white", "gamma"], () => this.draw());
  }

  /** The chosen video's name, or the first that has frames on this page. */
  video() {
    const canShow = (video) => lake.byName.has(video) && lake.source.heldFrames(video)?.length !== 0;
    return [view.get("video"), lake.firstVideo].find(canShow) ?? lake.shots.map((shot) => shot.video).find(canShow);
  }

  frameCount() {
    return lake.source.heldFrames(this.video())?.length ?? lake.byName.get(this.video()).facts.frames;
  }

  /** The number of the frame at a position of the slider. */
  frameAt(position) {
    const within = clamp(position, 0, this.frameCount() - 1);
    return lake.source.heldFrames(this.video())?.[within] ?? within;
  }

  /** The slider's position for the nearest frame that the page has. */
  positionOf(frame) {
    const held = lake.source.heldFrames(this.video());
    if (!held) return clamp(Math.round(frame), 0, this.frameCount() - 1);
    return held.reduce((best, own, i) => (Math.abs(own - frame) < Math.abs(held[best] - frame) ? i : best), 0);
  }

  /** Moves by this many frames, within the video. @param {number} by */
  step(by) {
    view.set({ frame: this.frameAt(this.positionOf(view.number("frame") ?? 0) + by) });
  }

  /** Plays every frame, more slowly if they cannot be loaded in time. */
  async togglePlaying() {
    this.isPlaying = !this.isPlaying && Boolean(this.scene);
    this.controls.play.textContent = this.isPlaying ? "Pause" : "Play";
    const run = (this.run = Symbol());
    const isAtEnd = () => !this.scene || this.positionOf(this.scene.frame) === this.frameCount() - 1;
    let by = isAtEnd() ? -Infinity : 1;
    for (let due = performance.now(); this.isPlaying && this.run === run; by = 1) {
      this.step(by);
      await this.#loading;
      if (isAtEnd() && this.run === run) return this.togglePlaying();
      due = Math.max(due + 1000 / clamp(view.number("rate") ?? 15, 0.1, 60), performance.now());
      await delay(due - performance.now());
    }
  }

  /** Picks what is at a place, or gives the click to the tool. @param {number[]} place */
  click(place) {
    if (this.tool) return this.tool.click(place);
    view.set({ object: this.scene?.objectAt(place, this.stage.camera().zoom)?.number });
  }

  /** Picks the next object of this frame by size. @param {number} by */
  pickNext(by) {
    const numbers = (this.scene?.objects() ?? []).map((object) => object.number).filter((number) => number != null);
    const at = numbers.indexOf(view.number("object"));
    view.set({ object: at < 0 ? numbers.at(by > 0 ? 0 : -1) : numbers.at((at + by) % numbers.length) });
  }

  save() {
    if (!this.scene) return;
    const { video, frame } = this.scene;
    this.stage.canvas.toBlob((blob) => download(`${video}-frame-${frame}`, "png", blob));
  }

  #inspect() {
    if (this.isShown() && this.video() != null) this.inspector.show(this.video(), view.number("object"));
  }

  /** Loads the chosen frame. Choices that come during a load are joined into one more, so a held key skips frames. */
  #reload() {
    if (!this.isShown() || this.video() == null) return;
    this.controls.videoMenu.value = this.video();
    this.#isDirty = true;
    this.#loading ??= this.#loadUntilCurrent();
  }

  async #loadUntilCurrent() {
    this.stage.element.ariaBusy = "true";
    try {
      while (this.#isDirty) {
        this.#isDirty = false;
        await this.#load().catch((error) => this.#fail(error));
      }
    } finally {
      this.stage.element.ariaBusy = "false";
      this.#loading = null;
    }
  }

  /** Takes the last frame off the stage, since it would pass for the one that could not be loaded. */
  #fail(error) {
    this.scene = null;
    this.stage.clear();
    this.legend.replaceChildren();
    this.caption.replaceChildren(error.message);
    view.announce("scene");
    complain(error);
  }

  /** The frame to show: the chosen one, or else the video's busiest, or its middle one if that takes long to find. */
  async #chosenFrame(video) {
    if (view.number("frame") != null) return this.frameAt(this.positionOf(view.number("frame")));
    const opening =
      lake.made &&
      lake.source.landmarks(video).then(
        (found) => found.opening,
        () => null,
      );
    const middle = this.frameAt(this.frameCount() >> 1);
    return (await Promise.race([opening, delay(lake.isMeasured ? 5000 : LABEL_PATIENCE_MS)])) ?? middle;
  }

  async #load() {
    const { source } = lake;
    const video = this.video();
    const frame = await this.#chosenFrame(video);
    if (view.number("frame") == null && this.video() === video) view.set({ video, frame });
    if (this.#isDirty) return;
    const against = this.controls.againstMenu.value;
    const ask = (at) => ({
      picture: source.picture(video, at),
      overlay: source.overlay(video, at),
      other: against ? source.otherOverlay(video, at, against).catch((error) => complain(error) ?? null) : null,
    });
    const asked = ask(frame);
    const labels = Promise.all([asked.overlay, asked.other]);
    labels.catch(() => {});
    const scene = new Scene(video, frame, await asked.picture);
    const early = await Promise.race([labels.catch(() => null), delay(LABEL_PATIENCE_MS)]);
    if (early) scene.setLabels(...early);
    if (this.scene?.video !== video || this.source !== source) this.#loadTemperatures(scene);
    this.source = source;
    this.#show(scene, !early);
    this.awaitLabels(async () => {
      if (early) return;
      const late = await labels.finally(() => this.scene === scene && this.#show(scene, false));
      scene.setLabels(...late);
      if (this.scene === scene) this.#show(scene, false);
    });
    for (let ahead = 1; early && source.isLive && ahead <= (this.isPlaying ? PREFETCHED_FRAMES : 1); ahead++) {
      const at = this.frameAt(this.positionOf(frame) + ahead);
      for (const reply of [source.picture(video, at), source.overlay(video, at)]) reply.catch(() => {});
    }
  }

  /** @param {Scene} scene */
  async #loadTemperatures({ video, picture }) {
    this.#temperatures = null;
    const table = await lake.source.temperatures?.(video, picture.zero).catch(() => null);
    if (this.scene?.video === video && table?.length) this.#temperatures = table;
  }

  /** @param {Scene} scene @param {boolean} isWaiting Whether its labels have yet to come. */
  #show(scene, isWaiting) {
    const { frame, picture, overlay } = scene;
    const held = lake.source.heldFrames(scene.video);
    this.scene = scene;
    this.stage.size = [picture.width, picture.height];
    this.element.style.setProperty("--aspect", picture.width / picture.height);
    refill(
      this.caption,
      html("strong", {}, `Frame ${frame}`),
      picture.time_s != null && ` at ${Number((1000 * picture.time_s).toFixed(4))} ms`,
      isWaiting && badge("tracking…"),
      FRAME_STATES[overlay?.state] && badge(FRAME_STATES[overlay.state], "This frame is in none of the figures"),
      overlay?.corrected && badge("corrected", "A user has corrected or checked this frame, or a part of it"),
      overlay?.reason && html("span", { class: "reason" }, overlay.reason),
      held && html("span", { class: "reason" }, `The report holds ${counted(held.length, "frame")} of this video.`),
    );
    const entries = scene.legend(this.controls.againstMenu.selectedOptions[0]?.text);
    this.legend.replaceChildren(...entries.map(([colour, text]) => html("li", { style: `--colour: ${colour}` }, text)));
    this.inspector.markFrame(frame);
    view.announce("scene");
    this.#follow();
  }

  /** Draws the frame, after panning to the picked object if it is out of sight. */
  #follow() {
    const here = this.inspector.steps.find((step) => step.frame === this.scene?.frame);
    const camera = this.stage.camera();
    const isHidden = here && view.number("zoom") != null && !new Pen(null, camera).isInSight(here.place);
    if (isHidden) this.stage.moveTo(here.place, camera.zoom);
    else this.draw();
  }

  draw() {
    const { scene } = this;
    if (!scene || !lake.byName.has(scene.video)) return;
    const style = view.get("masks", "outline");
    // A comparison shows until the frame is drawn on.
    const offered = this.tool?.labels?.();
    const draft = scene.other && !offered?.change() ? null : offered;
    const layer = style === "none" ? null : draft ? draft.layer() : (scene.compared ?? scene.layer);
    const pen = this.stage.paint(scene.picture, greysFor(scene.picture), layer, style === "fill");
    if (!pen) return;
    const steps = scene.video === this.video() ? this.inspector.steps : [];
    scene.annotate(pen, style !== "none" && !draft, view.get("tracks") !== "0" && !steps.length && !draft);
    if (style !== "none") draft?.draw(pen);
    drawPicked(pen, steps, scene.frame);
    this.tool?.draw(pen);
    this.stage.canvas.dataset.scaleBar = drawScaleBar(pen, lake.byName.get(scene.video).facts.mm_per_px);
    this.controls.update(scene);
    this.#readOut(this.#pointer);
  }

  /** Says what is under the pointer, or without one, under the keyboard's crosshair. @param {?number[]} pointer */
  #readOut(pointer) {
    const { scene, stage } = this;
    const place = pointer ?? (stage.element.matches(":focus-visible") ? stage.centre() : null);
    const pixel = place && scene?.pixelAt(place);
    if (pixel == null) return this.readout.replaceChildren();
    const { samples, channels, zero } = scene.picture;
    const own = [...samples.subarray(pixel * channels, (pixel + 1) * channels)];
    const celsius = channels === 1 ? this.#temperatures?.[own[0]] : null;
    const parts = [
      scene.objectAt(place, stage.camera().zoom)?.text,
      `x ${Math.floor(place[0])}, y ${Math.floor(place[1])}`,
      lake.source.isLive && `count ${own.map((sample) => sample - zero).join(", ")}`,
      Number.isFinite(celsius) && `${celsius.toFixed(1)} °C`,
    ];
    this.readout.textContent = parts.filter(Boolean).join(" · ");
  }
}
