// A frame's boxes while they are being corrected, and the tools that change them.

/** A drag that starts within this share of a box's side from an edge moves that edge, and not the box. */
const BOX_EDGE_SHARE = 0.25;
/** A box can be picked from this many of the frame's pixels outside it. */
const BOX_REACH = 2;

/** @implements {Draft} */
class BoxDraft {
  /** @param {Editable} editable */
  constructor(editable) {
    this.editable = editable;
    this.restore(null);
  }

  restore(change) {
    this.boxes = structuredClone(change?.boxes ?? this.editable.boxes);
    this.isEdited = Boolean(change);
  }

  change() {
    return this.isEdited ? { boxes: structuredClone(this.boxes) } : null;
  }

  layer() {
    return null;
  }

  /** @param {Pen} pen */
  draw(pen) {
    drawBoxes(
      pen,
      this.boxes,
      (box) => classColour(box.class),
      () => false,
    );
  }

  checkAll() {
    this.isEdited = true;
  }

  /** @param {{objectClass: () => string}} options @returns {Tool[]} */
  tools({ objectClass }) {
    const chosenClass = () => {
      if (!objectClass()) throw new Refusal("Type a class first.");
      return objectClass();
    };
    const edit =
      (action) =>
      (...places) => {
        action(...places);
        this.isEdited = true;
      };
    const add = (from, to) => this.boxes.push({ class: chosenClass(), edges: orderedEdges([...from, ...to]) });
    const remove = (place) => this.boxes.splice(this.boxes.indexOf(this.#need(place)), 1);
    return [
      {
        id: "box",
        key: "b",
        name: "Draw",
        hint: "Draw a box from corner to corner.",
        shape: "rectangle",
        between: edit(add),
      },
      {
        id: "move",
        key: "v",
        name: "Move",
        hint: "Drag a box by its middle, or resize it by an edge or a corner.",
        shape: "line",
        between: edit((from, to) => this.#move(from, to)),
      },
      {
        id: "class",
        key: "k",
        name: "Class",
        hint: "Click a box to give it the class below.",
        click: edit((place) => (this.#need(place).class = chosenClass())),
      },
      { id: "delete", key: "x", name: "Delete", hint: "Click a box.", click: edit(remove) },
    ];
  }

  /** The smallest box at a place. */
  #need([x, y]) {
    const holds = ({ edges: [left, top, right, bottom] }) =>
      Math.max(left - x, top - y, x - right, y - bottom) <= BOX_REACH;
    const area = ({ edges: [left, top, right, bottom] }) => (right - left) * (bottom - top);
    const [smallest] = this.boxes.filter(holds).sort((a, b) => area(a) - area(b));
    if (!smallest) throw new Refusal("There is no box there.");
    return smallest;
  }

  #move(from, to) {
    const box = this.#need(from);
    const isHeld = box.edges.map((edge, side) => {
      const axis = side % 2;
      const inwards = (from[axis] - edge) * (side < 2 ? 1 : -1);
      return inwards < BOX_EDGE_SHARE * (box.edges[axis + 2] - box.edges[axis]);
    });
    const moves = (side) => isHeld[side] || !isHeld.includes(true);
    box.edges = orderedEdges(box.edges.map((edge, side) => edge + (moves(side) ? to[side % 2] - from[side % 2] : 0)));
  }
}

/** The left, top, right and bottom of the box with these two corners, in whole pixels. @param {number[]} corners */
function orderedEdges(corners) {
  const [x, y, otherX, otherY] = corners.map(Math.round);
  if (x === otherX || y === otherY) throw new Refusal("A box must be at least one pixel wide and high.");
  return [Math.min(x, otherX), Math.min(y, otherY), Math.max(x, otherX), Math.max(y, otherY)];
}
