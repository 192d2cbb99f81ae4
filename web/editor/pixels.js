// Sets of a frame's pixels. A pixel is its index in row order, and a span is a run of them, as its first and its end.

/** @param {Iterable<number>} pixels In rising order. @returns {number[][]} */
function spansOf(pixels) {
  const spans = [];
  for (const pixel of pixels) {
    if (spans.at(-1)?.[1] === pixel) spans.at(-1)[1]++;
    else spans.push([pixel, pixel + 1]);
  }
  return spans;
}

/** @param {number[][]} spans */
const pixelsOf = (spans) => spans.flatMap(([start, end]) => Array.from({ length: end - start }, (_, i) => start + i));

/** The pixels whose value passes a test, in rising order. @param {(value: number) => boolean} test */
function pixelsWhere(plane, test) {
  const pixels = [];
  for (let pixel = 0; pixel < plane.length; pixel++) {
    if (plane[pixel] !== 0 && test(plane[pixel])) pixels.push(pixel);
  }
  return pixels;
}

/** The pixels that share a side with one, or a side or a corner. @param {{width: number, height: number}} size */
function neighboursOf(pixel, { width, height }, withCorners = false) {
  const x = pixel % width;
  const y = (pixel - x) / width;
  const found = [];
  for (let row = Math.max(y - 1, 0); row <= Math.min(y + 1, height - 1); row++) {
    for (let column = Math.max(x - 1, 0); column <= Math.min(x + 1, width - 1); column++) {
      const sides = Number(row === y) + Number(column === x);
      if (sides === 1 || (sides === 0 && withCorners)) found.push(row * width + column);
    }
  }
  return found;
}

/** The connected components of a set, the largest first. @param {Iterable<number>} pixels @returns {number[][]} */
function componentsOf(pixels, size, withCorners = true) {
  const left = new Set(pixels);
  const components = [];
  for (const seed of left) {
    const component = [seed];
    left.delete(seed);
    for (const pixel of component) {
      component.push(...neighboursOf(pixel, size, withCorners).filter((next) => left.delete(next)));
    }
    components.push(component);
  }
  return components.sort((a, b) => b.length - a.length);
}

/** The pixels that a set encloses. @param {number[]} pixels */
function holesOf(pixels, size) {
  const { width } = size;
  const extent = (of) =>
    pixels.reduce(([low, high], pixel) => [Math.min(low, of(pixel)), Math.max(high, of(pixel))], [Infinity, -1]);
  const [left, right] = extent((pixel) => pixel % width);
  const [top, bottom] = extent((pixel) => Math.floor(pixel / width));
  const own = new Set(pixels);
  const others = rectangleOf([left, top], [right, bottom], size).filter((pixel) => !own.has(pixel));
  const isAtEdge = (pixel) =>
    [left, right].includes(pixel % width) || [top, bottom].includes(Math.floor(pixel / width));
  return componentsOf(others, size, false).flatMap((component) => (component.some(isAtEdge) ? [] : component));
}

/** The pixels of the rectangle that has two places in opposite corners. @param {number[]} from @param {number[]} to */
function rectangleOf(from, to, { width, height }) {
  const [[left, right], [top, bottom]] = [width, height].map((side, axis) => [
    Math.max(Math.floor(Math.min(from[axis], to[axis])), 0),
    Math.min(Math.floor(Math.max(from[axis], to[axis])), side - 1),
  ]);
  const pixels = [];
  for (let y = top; y <= bottom; y++) {
    for (let x = left; x <= right; x++) pixels.push(y * width + x);
  }
  return pixels;
}

/** The pixels under a round brush that moves between two places. @param {number[]} from @param {number[]} to */
function strokeOf(from, to, diameter, size) {
  const radius = diameter / 2;
  // A brush of one pixel must mark the pixel that it is in.
  const [[x, y], [endX, endY]] = [from, to].map((place) => place.map((at) => Math.floor(at) + 0.5));
  const squaredLength = (endX - x) ** 2 + (endY - y) ** 2 || 1;
  const isUnder = (pixel) => {
    const across = (pixel % size.width) + 0.5 - x;
    const down = Math.floor(pixel / size.width) + 0.5 - y;
    const along = clamp((across * (endX - x) + down * (endY - y)) / squaredLength, 0, 1);
    return Math.hypot(across - along * (endX - x), down - along * (endY - y)) <= radius;
  };
  const corner = (extreme, sign) => [extreme(x, endX) + sign * radius, extreme(y, endY) + sign * radius];
  return rectangleOf(corner(Math.min, -1), corner(Math.max, 1), size).filter(isUnder);
}

/** The edges between the set pixels of a plane and all others, in the frame's coordinates. @param {Uint8Array} plane */
function outlineOf(plane, { width, height }) {
  const path = new Path2D();
  const edge = (x, y, across, down) => {
    path.moveTo(x, y);
    path.lineTo(x + across, y + down);
  };
  for (let pixel = 0; pixel < plane.length; pixel++) {
    if (!plane[pixel]) continue;
    const x = pixel % width;
    const y = (pixel - x) / width;
    if (x === 0 || !plane[pixel - 1]) edge(x, y, 0, 1);
    if (x === width - 1 || !plane[pixel + 1]) edge(x + 1, y, 0, 1);
    if (y === 0 || !plane[pixel - width]) edge(x, y, 1, 0);
    if (y === height - 1 || !plane[pixel + width]) edge(x, y + 1, 1, 0);
  }
  return path;
}
