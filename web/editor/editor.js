// The panel in which a user corrects the shown frame's labels. It turns the pointer and the keys into the tools' gestures.

const EDITOR_KEYS = [
  ["C", "Correct this frame, or stop"],
  [
    "A, B, E, X, L, F, K, J, V",
    "While correcting: pick a tool. Enter uses it, twice for a line. Shift and a drag pans",
  ],
  [", .", "Make the brush smaller or larger"],
  ["W, S, G", "Check the whole frame, save it, go to the next frame to correct"],
];
const MAX_BRUSH = 200;

/** A hash of a frame's saved objects. @param {Editable} editable */
function basisOf({ objects }) {
  const numbers = (objects ?? []).flatMap((object) => [-1, object.class ?? 0, ...object.spans.flat()]);
  return numbers.reduce((hash, number) => (Math.imul(hash, 16777619) + number) | 0, 0);
}

class Editor {
  element = html("section", { id: "editor", "aria-label": "Correcting", hidden: "" });
  drafts = new DraftStore((key) => key === this.#loaded.key && this.#restore());
  /** The shown frame's draft, once it is loaded. @type {?Draft} */
  #draft = null;
  /** The source and the key that the draft was made for. */
  #loaded = {};
  /** Where a line or a rectangle begins. @type {?number[]} */
  #start = null;
  #pointer = null;
  #isSaving = false;
  #load = loader(this.element);
  #diameter = html("input", { id: "brush-size", type: "number", min: 1, max: MAX_BRUSH, value: 5 });
  #class = html("input", { id: "object-class", type: "text", size: 12, list: "classes", autocomplete: "off" });

  /** @param {Player} player @param {Journal} journal */
  constructor(player, journal) {
    this.player = player;
    this.journal = journal;
    this.toggle = button("Correct", () => view.set({ edit: this.isOn ? null : 1 }), { id: "correct" });
    this.panel = html("div");
    this.element.append(this.panel);
    player.controls.bottom.append(this.toggle);
    player.side.append(this.element);
    view.watch(["lake", "screen", "edit", "scene"], () => this.#open());
    view.watch(["tool"], () => this.#cancel());
    document.addEventListener("keydown", (event) => this.#onKey(event), { capture: true });
  }

  get isOn() {
    return view.get("edit") === "1" && this.#canEdit;
  }

  get #canEdit() {
    return this.player.isShown() && this.journal.canDecide && Boolean(lake.made);
  }

  /** Shows or hides the panel, and loads the draft of the frame that is on the stage. */
  #open() {
    const { player, isOn } = this;
    const key = isOn && player.scene ? this.drafts.keyOf(player.scene) : null;
    Object.assign(this.toggle, { hidden: !this.#canEdit, ariaPressed: String(isOn) });
    this.element.hidden = !isOn;
    player.element.classList.toggle("editing", isOn);
    if (key === this.#loaded.key && lake.source === this.#loaded.source) return;
    const wasOn = Boolean(this.#loaded.key);
    this.#loaded = { key, source: lake.source };
    this.#draft = null;
    this.#start = null;
    if (key || wasOn) player.tool = key ? this.#stageTool() : null;
    if (key || wasOn) this.#show();
    this.#load(async (isStale) => {
      if (!key) return;
      const { video, frame, picture } = player.scene;
      const editable = await lake.source.editable(video, frame);
      if (isStale()) return;
      this.#draft = editable.boxes ? new BoxDraft(editable) : new MaskDraft(editable, picture);
      this.#class.value ||= editable.boxes?.[0]?.class ?? (editable.has_classes ? "1" : "");
      this.#restore();
    });
  }

  #tools() {
    const options = {
      diameter: () => clamp(this.#diameter.valueAsNumber || 1, 1, MAX_BRUSH),
      objectClass: () => this.#class.value.trim(),
      deleteTrack: (place) => this.#deleteTrack(place),
    };
    return this.#draft?.tools(options) ?? [];
  }

  /** The chosen tool, or none while the draft cannot be changed. @returns {?Tool} */
  #tool() {
    const tools = this.#isSaving ? [] : this.#tools();
    return tools.find((tool) => tool.id === view.get("tool")) ?? tools[0];
  }

  /** What the player gives its clicks and drags to. */
  #stageTool() {
    return {
      click: (place) => this.#click(place),
      press: (place) => this.#press(place),
      hover: (place) => {
        this.#pointer = place;
        if (this.#start || this.#tool()?.stroke) this.player.draw();
      },
      labels: () => this.#draft,
      draw: (pen) => this.#drawGesture(pen),
    };
  }

  /** Uses the tool at one place. A line or a rectangle takes two such clicks. @param {number[]} place */
  #click(place) {
    const tool = this.#tool();
    const start = this.#start;
    this.#start = tool?.between && !start ? place : null;
    if (this.#start || !tool) return this.player.draw();
    this.#apply(tool, () => {
      if (tool.between) tool.between(start, place);
      else if (tool.stroke) tool.stroke(place)(place, place);
      else tool.click(place);
    });
  }

  /** Begins a drag, and returns its listeners, or null to let the drag pan. @param {number[]} start */
  #press(start) {
    const tool = this.#tool();
    if (!tool || tool.click || this.#start) return null;
    const draft = this.#draft;
    let paint = null;
    let last = start;
    const move = (place) => {
      if (draft !== this.#draft) return;
      this.#pointer = place;
      if (tool.between) this.#start = start;
      else (paint ??= tool.stroke(start))(last, place);
      last = place;
      this.player.draw();
    };
    const end = () => {
      this.#start = null;
      if (draft === this.#draft) this.#apply(tool, () => tool.between?.(start, last));
    };
    return { move, end };
  }

  /** Runs a gesture, and keeps its result as a step. @param {?Tool} tool @param {() => void} gesture */
  #apply(tool, gesture) {
    try {
      gesture();
      tool?.after?.();
      this.#keep();
    } catch (error) {
      complain(error);
    }
    this.#show();
  }

  #keep() {
    const change = this.#draft.change();
    this.drafts.push(this.#loaded.key, change && { ...change, basis: basisOf(this.#draft.editable) });
  }

  /** Applies the frame's kept drawing. Its checked area does not hold for masks that its user has not seen. */
  #restore() {
    const kept = this.drafts.latest(this.#loaded.key);
    const isStale = this.#draft && kept?.mask?.checked.length && kept.basis !== basisOf(this.#draft.editable);
    this.#draft?.restore(isStale ? { mask: { ...kept.mask, checked: [] } } : kept);
    if (isStale) {
      this.drafts.clear(this.#loaded.key);
      this.#keep();
      notify(true, "This frame's masks have changed since you checked them, so check them again.");
    }
    this.#show();
  }

  /** Picks a tool, and gives the stage the focus, so that Enter uses it. */
  #choose(tool) {
    view.set({ tool });
    this.player.stage.element.focus({ preventScroll: true });
  }

  #cancel() {
    this.#start = null;
    if (this.isOn) this.#show();
  }

  #undo() {
    this.drafts.undo(this.#loaded.key);
    this.#restore();
  }

  #checkAll() {
    if (this.#tool()) this.#apply(null, () => this.#draft.checkAll());
  }

  /** Saves a change to the shown frame. The draft stays unless that succeeds. */
  async #save(change = this.#draft?.change()) {
    if (!change || this.#isSaving) return;
    const { key } = this.#loaded;
    const { video, frame } = this.player.scene;
    this.#isSaving = true;
    try {
      await this.journal.edit("correct", { video, frame, change }, () => this.drafts.clear(key));
    } finally {
      this.#isSaving = false;
      this.#restore();
    }
  }

  #deleteTrack(place) {
    const { scene, stage } = this.player;
    const track = scene.objectAt(place, stage.camera().zoom)?.number;
    if (track == null) throw new Refusal("There is no tracked object there.");
    this.journal.edit("delete_track", { video: scene.video, track });
  }

  /** Goes to the frame after this one in `to_annotate`, or to its first. */
  #next() {
    return this.#load(async () => {
      const { video, frame } = this.player.scene ?? {};
      const picks = await lake.source.toAnnotate();
      const next = picks[picks.findIndex((pick) => pick.video === video && pick.frame === frame) + 1];
      if (!next) throw new Refusal("There is no further frame to correct.");
      view.go(next.video === video ? { frame: next.frame } : openingAt(next.video, next.frame));
    });
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!this.#canEdit || event.altKey || isTaken(event)) return;
    const resize = (by) => () => {
      this.#diameter.value = clamp(Math.round((this.#diameter.valueAsNumber || 1) + by), 1, MAX_BRUSH);
      this.player.draw();
    };
    const whileOn = {
      ...Object.fromEntries(this.#tools().map((tool) => [tool.key, () => this.#choose(tool.id)])),
      ",": resize(-1),
      ".": resize(1),
      w: () => this.#checkAll(),
      s: () => this.#save(),
      g: () => this.#next(),
      escape: this.#start && (() => this.#cancel()),
    };
    const canUndo = this.isOn && !this.#isSaving && this.drafts.latest(this.#loaded.key) && !event.shiftKey;
    const plain = { c: () => this.toggle.click(), ...(this.isOn && whileOn) };
    const actions = event.ctrlKey || event.metaKey ? { z: canUndo && (() => this.#undo()) } : plain;
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** Draws the brush's circle, or the line or rectangle that is under way. @param {Pen} pen */
  #drawGesture(pen) {
    const tool = this.#tool();
    const place = this.#pointer ?? this.player.stage.centre();
    if (tool?.stroke)
      pen.stroke(pen.circle(place, (this.#diameter.valueAsNumber * pen.camera.zoom) / 2), "white", { width: 1 });
    if (!this.#start) return;
    const [x, y] = this.#start;
    const corners = tool?.shape === "rectangle" ? [[place[0], y], place, [x, place[1]], [x, y]] : [place];
    pen.stroke(pen.circle(this.#start, 3, pen.line([this.#start, ...corners])), "white");
  }

  #show() {
    this.player.draw();
    if (!this.isOn) return;
    const chosen = this.#tool();
    const editable = this.#draft?.editable;
    const hasDraft = Boolean(this.#loaded.key && this.drafts.latest(this.#loaded.key));
    const row = (...children) => html("div", { class: "controls" }, ...children);
    const action = (id, text, isEnabled, onClick, title) =>
      button(text, onClick, { id, title, disabled: isEnabled ? null : "" });
    const toolButton = ({ id, key, name }) =>
      button(name, () => this.#choose(id), {
        id: `tool-${id}`,
        title: `Key ${key.toUpperCase()}`,
        "aria-pressed": id === chosen?.id,
      });
    const discard = () => {
      this.drafts.clear(this.#loaded.key);
      this.#restore();
    };
    const classes = html("datalist", { id: "classes" }, ...seenClasses.map((name) => html("option", { value: name })));
    const unsaved = this.drafts.frames().map(({ video, frame }) => videoLink(`${video} ${frame}`, video, frame));
    const area = editable?.checked.reduce((sum, [start, end]) => sum + end - start, 0);
    const { width, height } = lake.byName.get(this.player.video()).facts;
    const state = area
      ? `${percent(area / (width * height))} of this frame is checked.`
      : "None of this frame is checked.";
    refill(
      this.panel,
      row(...this.#tools().map(toolButton)),
      html("p", { id: "tool-hint", class: "hint" }, chosen?.hint),
      row(
        editable?.objects && labelled("Brush", this.#diameter),
        (editable?.boxes || editable?.has_classes) && labelled("Class", this.#class),
        classes,
        action(
          "check-all",
          "Check whole frame",
          editable,
          () => this.#checkAll(),
          "Every object in it is right. Key W",
        ),
      ),
      row(
        action("save-draft", "Save", hasDraft, () => this.#save(), "Key S"),
        action("undo-step", "Undo", hasDraft, () => this.#undo(), "Ctrl-Z"),
        action("discard", "Discard", hasDraft, discard),
        action(
          "revert",
          "Revert",
          area && !hasDraft,
          () => this.#save("revert"),
          "Remove this frame's saved corrections",
        ),
        action("next-pick", "Next to correct", true, () => this.#next(), "The next frame of to_annotate. Key G"),
      ),
      editable &&
        html("p", { id: "checked-share", class: "hint" }, `${state} Training learns from what is edited or checked.`),
      unsaved.length > 0 && html("div", { id: "unsaved", class: "controls" }, html("b", {}, "Not saved"), ...unsaved),
    );
    view.announce("drafts");
  }
}
