// The lines and text that are drawn over a frame: tracks, boxes, the region of interest and the scale bar.

/** Only this many of the largest objects in sight get a trail, so that a crowd stays readable. Zooming in shows more. */
const MAX_TRAILS = 25;
/** With no more objects in sight than this, each has its number or class beside it. */
const MAX_CAPTIONS = 30;
const PICKED_COLOUR = "#ff4fd8";

/** Draws on a stage's canvas. Positions are in the frame's pixels from its top left corner, and sizes in the screen's. */
class Pen {
  /** @param {CanvasRenderingContext2D} context @param {Camera} camera */
  constructor(context, camera) {
    this.context = context;
    this.camera = camera;
  }

  /** @param {number[]} place */
  onScreen([x, y]) {
    const { left, top, zoom } = this.camera;
    return [(x - left) * zoom, (y - top) * zoom];
  }

  /** @param {number[]} place */
  isInSight(place) {
    const [x, y] = this.onScreen(place);
    return x >= 0 && y >= 0 && x <= this.camera.width && y <= this.camera.height;
  }

  /** Strokes a path over a dark halo, which keeps it visible on any grey. @param {Path2D} path */
  stroke(path, colour, { width = 1.5, dashes = [], halo = 0.5 } = {}) {
    const { context } = this;
    context.setLineDash(dashes);
    Object.assign(context, { strokeStyle: `rgb(0 0 0 / ${halo})`, lineWidth: width + 1.5 });
    context.stroke(path);
    Object.assign(context, { strokeStyle: colour, lineWidth: width });
    context.stroke(path);
  }

  /** Adds a line through places to a path. @param {number[][]} places */
  line(places, path = new Path2D()) {
    places.forEach((place, i) => path[i ? "lineTo" : "moveTo"](...this.onScreen(place)));
    return path;
  }

  /** Adds a circle to a path. @param {number[]} place @param {number} radius */
  circle(place, radius, path = new Path2D()) {
    const [x, y] = this.onScreen(place);
    path.moveTo(x + radius, y);
    path.arc(x, y, radius, 0, 2 * Math.PI);
    return path;
  }

  /** Writes text whose baseline begins at a point of the screen. */
  text(text, [x, y], colour) {
    const { context } = this;
    context.setLineDash([]);
    Object.assign(context, {
      font: "12px system-ui, sans-serif",
      strokeStyle: "black",
      lineWidth: 3,
      fillStyle: colour,
    });
    context.lineJoin = "round";
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}

/** A position that counts from the centre of the first pixel, as one that counts from its corner. */
const fromCorner = ([x, y]) => [x + 0.5, y + 0.5];

/** Draws where the largest objects in sight came from and go to, and their tracks' numbers. @param {Mark[]} marks */
function drawTrails(pen, marks) {
  const inSight = marks.filter((mark) => mark[3] != null && pen.isInSight(fromCorner(mark)));
  for (const mark of inSight.slice(0, MAX_TRAILS)) {
    const [x, y, diameter, track, , , before, after] = mark;
    const [, colour] = STATUSES[statusOf(mark)];
    const places = [before, [x, y], after].filter(Boolean).map(fromCorner);
    pen.context.globalAlpha = 0.6;
    pen.stroke(pen.line(places), colour, { width: 1, halo: 0.25 });
    pen.context.globalAlpha = 1;
    const beside = pen.onScreen(fromCorner([x + diameter / 2, y - diameter / 2]));
    if (inSight.length <= MAX_CAPTIONS) pen.text(String(track), beside, colour);
  }
}

/** @param {Box} box */
const boxCaption = (box) => (box.score == null ? box.class : `${box.class} ${box.score.toFixed(2)}`);

/** Draws boxes. One that is in no event is dashed. @param {Box[]} boxes @param {(box: Box) => string} colourOf */
function drawBoxes(pen, boxes, colourOf, isDashed) {
  const inSight = boxes.filter(({ edges }) => pen.isInSight(edges) || pen.isInSight(edges.slice(2)));
  for (const box of boxes) {
    const [left, top, right, bottom] = box.edges;
    const path = pen.line([
      [left, top],
      [right, top],
      [right, bottom],
      [left, bottom],
      [left, top],
    ]);
    pen.stroke(path, colourOf(box), isDashed(box) ? { width: 1, dashes: [3, 3] } : {});
    const [x, y] = pen.onScreen([left, top]);
    if (inSight.length <= MAX_CAPTIONS && !isDashed(box)) pen.text(boxCaption(box), [x, y - 4], colourOf(box));
  }
}

/** Draws the picked object's whole path, and a ring around it in this frame. @param {PathStep[]} steps */
function drawPicked(pen, steps, frame) {
  const dots = new Path2D();
  for (const step of steps) pen.circle(step.place, 1.5, dots);
  pen.stroke(pen.line(steps.map((step) => step.place)), PICKED_COLOUR, { width: 1, halo: 0.3 });
  pen.stroke(dots, PICKED_COLOUR);
  const here = steps.find((step) => step.frame === frame);
  if (here) pen.stroke(pen.circle(here.place, 0.65 * here.length * pen.camera.zoom + 7), PICKED_COLOUR, { width: 2 });
}

/** Draws the region of interest, and dims what lies beyond it. @param {number[][]} corners */
function drawRoi(pen, corners) {
  const outline = pen.line([...corners, corners[0]]);
  const beyond = new Path2D(outline);
  beyond.rect(0, 0, pen.camera.width, pen.camera.height);
  pen.context.fillStyle = "rgb(23 33 43 / 0.4)";
  pen.context.fill(beyond, "evenodd");
  pen.stroke(outline, "white", { dashes: [8, 5] });
}

/** Draws a bar of a round length, in millimetres if there is a scale, and returns its text. @param {?number} mmPerPx */
function drawScaleBar(pen, mmPerPx) {
  const { zoom, height } = pen.camera;
  const perUnit = zoom / (mmPerPx ?? 1);
  const power = 10 ** Math.floor(Math.log10(140 / perUnit));
  const length = Number((power * [5, 2, 1].find((factor) => factor * power * perUnit <= 140.001)).toPrecision(1));
  const text = `${length} ${mmPerPx == null ? "px" : "mm"}`;
  const path = new Path2D(`M12 ${height - 12}h${length * perUnit}`);
  pen.stroke(path, "white", { width: 4, halo: 1 });
  pen.text(text, [12, height - 20], "white");
  return text;
}
