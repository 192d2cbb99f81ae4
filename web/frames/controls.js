// The player's controls and keys, which only change the choices in `view`.

const KEYS = [
  ["← →", "Step a frame"],
  ["Page Up, Page Down", "Step 10 frames"],
  ["Home, End", "The first and the last frame"],
  ["Space", "Play or pause"],
  ["+ − 0", "Zoom in, zoom out, fit"],
  ["Shift + arrows", "Pan. With Alt too, by one pixel of the screen"],
  ["Enter", "Click at the crosshair"],
  ["N, P", "Pick the next smaller or larger object"],
  ["Escape", "Pick nothing"],
  ["M, T", "Change the masks' style, and show or hide tracks"],
];
const MASK_STYLES = [
  ["outline", "outlines"],
  ["fill", "fills"],
  ["none", "hidden"],
];
const PAN_PIXELS = 40;
const PAN_KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** The grey for each sample of a picture: between the user's levels if they are held, and else between its own. */
function greysFor({ levels, zero }) {
  const [black, white] = ["black", "white"].map((name, i) =>
    view.number(name) == null ? levels[i] : view.number(name) + zero,
  );
  return greyTable(black, white, clamp(view.number("gamma") ?? 1, 0.1, 10));
}

function showKeys() {
  const rows = [...KEYS, ...(lake.source.isLive ? [...DECISION_KEYS, ...EDITOR_KEYS] : [])].map(([keys, action]) => {
    return html("div", {}, html("dt", {}, keys), html("dd", {}, action));
  });
  const close = html(
    "div",
    { class: "controls" },
    button("Close", () => dialog.close()),
  );
  const dialog = html("dialog", { id: "keys", "aria-label": "Keys" }, html("dl", { class: "figures" }, ...rows), close);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** Whether a key belongs to the control that has the focus. @param {KeyboardEvent} event */
function isTaken({ target, key, defaultPrevented }) {
  if (defaultPrevented || target.closest("dialog, select, textarea, input:not([type=checkbox], [type=range])"))
    return true;
  const moves = /^(Arrow|Page|Home|End)/.test(key);
  if (moves && target.closest("[type=range], .scroller, svg")) return true;
  return (key === " " || key === "Enter") && Boolean(target.closest("button, a, input, svg"));
}

/** A number field that reports what was typed once it is confirmed. @param {(value: number) => void} onChange */
function numberField(id, onChange, attributes = {}) {
  const field = html("input", { id, type: "number", autocomplete: "off", ...attributes });
  field.addEventListener("change", () => Number.isFinite(field.valueAsNumber) && onChange(field.valueAsNumber));
  return field;
}

class PlayerControls {
  videoMenu = menu("video");
  againstMenu = menu("against");
  slider = html("input", { id: "slider", type: "range", min: 0, "aria-label": "Frame" });
  auto = checkbox("auto-levels");

  /** @param {Player} player */
  constructor(player) {
    this.player = player;
    const { stage } = player;
    this.previous = button("←", () => player.step(-1), { id: "previous", "aria-label": "Previous frame" });
    this.next = button("→", () => player.step(1), { id: "next", "aria-label": "Next frame" });
    this.play = button("Play", () => player.togglePlaying(), { id: "play" });
    this.frameField = numberField("frame", (frame) => view.set({ frame: Math.round(frame) }), {
      min: 0,
      "aria-label": "Frame's number",
    });
    const hold = () => view.set({ black: this.black.value, white: this.white.value });
    this.black = numberField("black", hold, {
      "aria-label": "The count shown as black",
      title: "The count shown as black",
    });
    this.white = numberField("white", hold, {
      "aria-label": "The count shown as white",
      title: "The count shown as white",
    });
    this.auto.addEventListener("change", () => (this.auto.checked ? view.set({ black: null, white: null }) : hold()));
    this.slider.addEventListener("input", () => view.set({ frame: player.frameAt(this.slider.valueAsNumber) }));
    this.videoMenu.addEventListener("change", () => view.go(openingAt(this.videoMenu.value)));
    view.watch(["lake"], () => this.#fillMenus());
    const gamma = html("input", { id: "gamma", type: "range", min: 0.4, max: 4, step: 0.1, autocomplete: "off" });
    const rates = menu(
      "rate",
      [2, 5, 15, 30].map((rate) => [String(rate), `${rate}/s`]),
    );
    rates.ariaLabel = "Frames played a second";
    this.levels = html("span", { class: "controls" }, labelled("Auto levels", this.auto), this.black, this.white);
    this.top = html(
      "div",
      { class: "controls" },
      labelled("Video", this.videoMenu),
      labelled(
        "Labels",
        view.bind("masks", menu("show-masks", MASK_STYLES), () => "outline"),
      ),
      labelled(
        "Tracks",
        view.bind("tracks", checkbox("show-tracks"), () => "1"),
      ),
      labelled("Compare", view.bind("against", this.againstMenu)),
      this.levels,
      labelled(
        "Gamma",
        view.bind("gamma", gamma, () => "1"),
      ),
    );
    this.bottom = html(
      "div",
      { class: "controls stepper" },
      ...[this.play, view.bind("rate", rates, () => "15"), this.previous, this.slider, this.next, this.frameField],
      button("−", () => stage.zoomBy(1 / ZOOM_STEP), { id: "zoom-out", "aria-label": "Zoom out" }),
      button("+", () => stage.zoomBy(ZOOM_STEP), { id: "zoom-in", "aria-label": "Zoom in" }),
      button("Fit", () => stage.fit(), { id: "zoom-fit" }),
      button("PNG", () => player.save(), { id: "save-frame", title: "Save the frame as it is shown" }),
      button("Keys", showKeys),
    );
  }

  #fillMenus() {
    const { source, shots } = lake;
    const shown = shots.filter(({ video }) => source.heldFrames(video)?.length !== 0);
    setOptions(
      this.videoMenu,
      shown.map(({ video }) => [video, video]),
    );
    const others = source.isLive && lake.made ? source.comparable() : [];
    setOptions(this.againstMenu, [["", "with nothing"], ...others]);
    this.againstMenu.parentElement.hidden = !others.length;
    this.levels.hidden = !source.isLive;
  }

  /** Shows which frame is on the stage, and its levels. @param {Scene} scene */
  update({ frame, picture }) {
    const { player } = this;
    const position = player.positionOf(frame);
    const last = player.frameCount() - 1;
    Object.assign(this.slider, { max: last, ariaValueText: `frame ${frame}` });
    this.slider.value = player.positionOf(view.number("frame") ?? frame);
    this.previous.ariaDisabled = position === 0;
    this.next.ariaDisabled = position === last;
    this.auto.checked = view.number("black") == null;
    const show = (field, value) => (document.activeElement !== field || !player.isPlaying) && (field.value = value);
    show(this.frameField, frame);
    show(this.black, view.number("black") ?? picture.levels[0] - picture.zero);
    show(this.white, view.number("white") ?? picture.levels[1] - picture.zero);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { player } = this;
    const { stage } = player;
    if (event.ctrlKey || event.metaKey || isTaken(event)) return;
    if (event.shiftKey && PAN_KEYS[event.key]) {
      event.preventDefault();
      return stage.pan(PAN_KEYS[event.key].map((sign) => sign * (event.altKey ? 1 : PAN_PIXELS)));
    }
    const style = MASK_STYLES.findIndex(([name]) => name === view.get("masks", "outline"));
    const actions = {
      arrowleft: () => player.step(-1),
      arrowright: () => player.step(1),
      pageup: () => player.step(-10),
      pagedown: () => player.step(10),
      home: () => player.step(-Infinity),
      end: () => player.step(Infinity),
      " ": () => player.togglePlaying(),
      "+": () => stage.zoomBy(ZOOM_STEP),
      "=": () => stage.zoomBy(ZOOM_STEP),
      "-": () => stage.zoomBy(1 / ZOOM_STEP),
      0: () => stage.fit(),
      enter: () => player.click(stage.centre()),
      n: () => player.pickNext(1),
      p: () => player.pickNext(-1),
      escape: () => view.set({ object: null }),
      m: () => view.set({ masks: MASK_STYLES[(style + 1) % MASK_STYLES.length][0] }),
      t: () => view.set({ tracks: view.get("tracks") === "0" ? null : 0 }),
      "?": showKeys,
    };
    const action = !event.altKey && actions[event.key.toLowerCase()];
    // A report scrolls with these keys, unless the player has the focus.
    const scrolls = !lake.source.isLive && /^(Page|Home|End| )/.test(event.key) && !event.target.closest("#player");
    if (!action || scrolls) return;
    event.preventDefault();
    action();
  }
}
