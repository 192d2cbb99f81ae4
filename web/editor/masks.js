// A frame's mask while it is being corrected, and the tools that change it.

const DRAFT_COLOURS = { kept: "#00d68f", edited: "#ff4fd8", checked: "#f0e442" };

/** @implements {Draft} */
class MaskDraft {
  /** @param {Editable} editable @param {Picture} picture */
  constructor(editable, picture) {
    this.editable = editable;
    this.picture = picture;
    /** Each pixel's object, from 1. The saved objects come first, in their order. */
    this.labels = new Uint32Array(picture.width * picture.height);
    this.marked = new Uint8Array(this.labels.length);
    this.restore(null);
  }

  /** Starts again from the saved mask, and applies a change, which may have been made to an earlier one. */
  restore(change) {
    const { objects } = this.editable;
    this.classes = [null, ...objects.map((object) => object.class)];
    this.edited = new Set();
    this.labels.fill(0);
    this.marked.fill(0);
    this.outline = null;
    objects.forEach(({ spans }, i) => spans.forEach((span) => this.labels.fill(i + 1, ...span)));
    if (!change) return;
    const replaced = pixelsOf(change.mask.replaced);
    for (const [object, pixels] of Map.groupBy(replaced, (pixel) => this.labels[pixel])) {
      const all = object ? pixelsOf(objects[object - 1].spans).filter((pixel) => this.labels[pixel] === object) : [];
      this.#assign(2 * pixels.length >= all.length ? all : pixels, 0);
    }
    for (const drawn of change.mask.objects) this.#assign(pixelsOf(drawn.spans), this.#newObject(drawn.class));
    change.mask.checked.forEach((span) => this.marked.fill(1, ...span));
  }

  /** What differs from the saved mask, as the server takes it, or null if nothing does. */
  change() {
    const checked = spansOf(pixelsWhere(this.marked, () => true));
    const replaced = [...this.edited].flatMap((object) => this.editable.objects[object - 1]?.spans ?? []);
    const pixels = pixelsWhere(this.labels, (object) => this.edited.has(object));
    const objects = [...Map.groupBy(pixels, (pixel) => this.labels[pixel])].map(([object, own]) => {
      return { class: this.classes[object], spans: spansOf(own) };
    });
    return checked.length || replaced.length || objects.length ? { mask: { replaced, objects, checked } } : null;
  }

  /** @returns {MaskLayer} */
  layer() {
    const [kept, edited] = [DRAFT_COLOURS.kept, DRAFT_COLOURS.edited].map(packed);
    const colours = Uint32Array.from(this.classes, (_, object) => (this.edited.has(object) ? edited : kept));
    return { labels: this.labels, colours };
  }

  /** Draws the outline of the checked area. @param {Pen} pen */
  draw(pen) {
    if (!this.outline) {
      const checked = this.marked.slice();
      this.editable.checked.forEach((span) => checked.fill(1, ...span));
      this.outline = outlineOf(checked, this.picture);
    }
    const { left, top, zoom } = pen.camera;
    const path = new Path2D();
    path.addPath(this.outline, new DOMMatrix().scale(zoom).translate(-left, -top));
    pen.stroke(path, DRAFT_COLOURS.checked, { width: 1, halo: 0 });
  }

  checkAll() {
    this.marked.fill(1);
    this.outline = null;
  }

  /** @param {{diameter: () => number, objectClass: () => string, deleteTrack: Function}} options @returns {Tool[]} */
  tools({ diameter, objectClass, deleteTrack }) {
    const { picture } = this;
    const create = () =>
      this.#newObject(this.editable.has_classes ? Math.max(Number.parseInt(objectClass()) || 1, 1) : null);
    const brush = (start) => {
      const object = this.#objectAt(start) || create();
      return (from, to) => this.#assign(strokeOf(from, to, diameter(), picture), object);
    };
    const erase = () => (from, to) => this.#erase(strokeOf(from, to, diameter(), picture));
    const check = (from, to) => {
      for (const pixel of rectangleOf(from, to, picture)) this.marked[pixel] = 1;
      this.outline = null;
    };
    const fill = (place) => {
      const object = this.#need(place);
      this.#assign(holesOf(this.#pixelsOf(object), picture), object);
    };
    const join = (from, to) => this.#assign(this.#pixelsOf(this.#need(to)), this.#need(from));
    const remove = (place) => this.#assign(this.#pixelsOf(this.#need(place)), 0);
    return [
      {
        id: "add",
        key: "a",
        name: "Add",
        hint: "Click an object, and it is found by its edges.",
        click: (place) => this.#add(place, create),
      },
      {
        id: "brush",
        key: "b",
        name: "Brush",
        hint: "Start on an object to extend it, or beside it for a new one.",
        stroke: brush,
      },
      {
        id: "erase",
        key: "e",
        name: "Eraser",
        hint: "An object that is cut through becomes two.",
        stroke: erase,
        after: () => this.#separateErased(),
      },
      { id: "delete", key: "x", name: "Delete", hint: "Click an object.", click: remove },
      {
        id: "delete-track",
        key: "l",
        name: "Delete track",
        hint: "Click an object. It goes from all its frames, and is saved at once.",
        click: deleteTrack,
      },
      { id: "fill", key: "f", name: "Fill", hint: "Click an object to fill its holes.", click: fill },
      {
        id: "split",
        key: "k",
        name: "Split",
        hint: "Draw a line across an object.",
        shape: "line",
        between: (from, to) => this.#split(from, to),
      },
      {
        id: "join",
        key: "j",
        name: "Join",
        hint: "Draw a line from one object to another.",
        shape: "line",
        between: join,
      },
      {
        id: "check",
        key: "v",
        name: "Check area",
        hint: "Draw a rectangle in which every object is right.",
        shape: "rectangle",
        between: check,
      },
    ];
  }

  #newObject(objectClass) {
    return this.classes.push(objectClass) - 1;
  }

  #pixelAt([x, y]) {
    const { width, height } = this.picture;
    return clamp(Math.floor(y), 0, height - 1) * width + clamp(Math.floor(x), 0, width - 1);
  }

  #objectAt(place) {
    return this.labels[this.#pixelAt(place)];
  }

  /** The object at a place or right beside it. */
  #need(place) {
    const pixel = this.#pixelAt(place);
    const near = [pixel, ...neighboursOf(pixel, this.picture, true)].map((at) => this.labels[at]).find(Boolean);
    if (!near) throw new Refusal("There is no object there.");
    return near;
  }

  #pixelsOf(object) {
    return pixelsWhere(this.labels, (own) => own === object);
  }

  /** Gives pixels to an object, or with 0 to none. */
  #assign(pixels, object) {
    for (const pixel of pixels) {
      if (this.labels[pixel] === object) continue;
      this.edited.add(this.labels[pixel]).add(object);
      this.labels[pixel] = object;
    }
    this.edited.delete(0);
  }

  #add(place, create) {
    if (this.#objectAt(place)) throw new Refusal("There is an object there already.");
    const pixels = objectByEdges(this.picture, this.#pixelAt(place), (pixel) => this.labels[pixel] === 0);
    if (!pixels) throw new Refusal("No edge encloses that point. Click nearer the object's middle, or use the brush.");
    this.#assign(pixels, create());
  }

  #erased = new Set();

  #erase(pixels) {
    for (const pixel of pixels) this.#erased.add(this.labels[pixel]);
    this.#assign(pixels, 0);
  }

  #separateErased() {
    this.#erased.delete(0);
    for (const object of this.#erased) {
      const [, ...smaller] = componentsOf(this.#pixelsOf(object), this.picture);
      for (const piece of smaller) this.#assign(piece, this.#newObject(this.classes[object]));
    }
    this.#erased.clear();
  }

  /** Splits each object that a line cuts through. The line's own pixels go to the nearest piece, so no area is lost. */
  #split(from, to) {
    const cut = new Set(strokeOf(from, to, 1.5, this.picture));
    const crossed = new Set([...cut].map((pixel) => this.labels[pixel]).filter(Boolean));
    let isSplit = false;
    for (const object of crossed) {
      const rest = this.#pixelsOf(object).filter((pixel) => !cut.has(pixel));
      const pieces = componentsOf(rest, this.picture);
      if (pieces.length < 2) continue;
      isSplit = true;
      const owners = new Map(pieces.flatMap((piece, at) => piece.map((pixel) => [pixel, at])));
      for (const [pixel, at] of owners) {
        const isUnclaimed = (next) => this.labels[next] === object && !owners.has(next);
        for (const next of neighboursOf(pixel, this.picture, true).filter(isUnclaimed)) {
          owners.set(next, at);
          pieces[at].push(next);
        }
      }
      for (const piece of pieces.slice(1)) this.#assign(piece, this.#newObject(this.classes[object]));
    }
    if (!isSplit) throw new Refusal("That line cuts through no object. Draw it from one side to the other.");
  }
}
