// Finds the object at a click by its edges. A region grows from the click, darkest pixel first or brightest first, and
// the stage of its growth with the strongest mean contrast across its outline is the object.

/** The region may reach this many pixels from the click. */
const WAND_REACH = 128;
/** An outline of this many pixel sides counts half, since noise gives a short one contrast too. */
const WAND_SHORT_OUTLINE = 12;
/** Of the dark and the bright candidate, the larger wins if it has this share of the other's contrast. */
const WAND_RIM_SHARE = 0.6;

/** A binary heap, whose `pop` gives the item with the lowest key. */
class MinHeap {
  items = [];

  /** @param {(item: number) => number} keyOf */
  constructor(keyOf) {
    this.keyOf = keyOf;
  }

  push(item) {
    const { items, keyOf } = this;
    let at = items.length;
    for (; at > 0 && keyOf(items[(at - 1) >> 1]) > keyOf(item); at = (at - 1) >> 1) items[at] = items[(at - 1) >> 1];
    items[at] = item;
  }

  pop() {
    const { items, keyOf } = this;
    const [lowest] = items;
    const last = items.pop();
    let at = 0;
    for (let child = 1; child < items.length; child = 2 * at + 1) {
      if (child + 1 < items.length && keyOf(items[child + 1]) < keyOf(items[child])) child++;
      if (keyOf(items[child]) >= keyOf(last)) break;
      items[at] = items[child];
      at = child;
    }
    if (items.length) items[at] = last;
    return lowest;
  }
}

/** Gives a pixel's brightness, lightly smoothed. @param {Picture} picture @returns {(pixel: number) => number} */
function smoothedBrightness(picture) {
  const { samples, channels } = picture;
  const known = new Float32Array(picture.width * picture.height).fill(-1);
  const raw = (pixel) => samples.subarray(pixel * channels, (pixel + 1) * channels).reduce((a, b) => a + b, 0);
  return (pixel) => {
    if (known[pixel] < 0) {
      const around = neighboursOf(pixel, picture);
      known[pixel] = raw(pixel) / 2 + around.reduce((sum, next) => sum + raw(next), 0) / (2 * around.length || 1);
    }
    return known[pixel];
  };
}

/**
 * The best stage of a region that grows from `seed`, lowest value first, with its holes filled. It is null if that
 * stage only leads from the seed to an object elsewhere.
 * @param {(pixel: number) => number} valueOf @param {(pixel: number) => boolean} isFree
 */
function growRegion(seed, valueOf, isFree, size) {
  const isInReach = (pixel) =>
    Math.abs((pixel % size.width) - (seed % size.width)) < WAND_REACH &&
    Math.abs(pixel - seed) < WAND_REACH * size.width;
  const frontier = new MinHeap(valueOf);
  const queued = new Set([seed]);
  const region = new Set();
  let contrast = 0;
  let sides = 0;
  let best = { score: 0, count: 0, level: 0 };
  for (frontier.push(seed); frontier.items.length && isInReach(frontier.items[0]);) {
    const pixel = frontier.pop();
    region.add(pixel);
    for (const next of neighboursOf(pixel, size).filter(isFree)) {
      contrast += valueOf(next) - valueOf(pixel);
      sides += region.has(next) ? -1 : 1;
      if (!queued.has(next)) frontier.push(next);
      queued.add(next);
    }
    const score = contrast / (sides + WAND_SHORT_OUTLINE);
    if (score > best.score && frontier.items.length) {
      best = { score, count: region.size, level: valueOf(frontier.items[0]) };
    }
  }
  const below = [...region].slice(0, best.count).filter((pixel) => valueOf(pixel) <= best.level);
  const filled = below.length ? [...below, ...holesOf(below, size).filter(isFree)] : [];
  const pixels = componentsOf(filled, size).find((component) => component.includes(seed));
  const score = pixels ? outlineContrast(pixels, valueOf, isFree, size) : 0;
  return score > 0 ? { pixels, score } : null;
}

/** The mean step in value across a region's outline. A flood of the background has none, once its holes are filled. */
function outlineContrast(pixels, valueOf, isFree, size) {
  const inside = new Set(pixels);
  const isOutside = (next) => !inside.has(next) && isFree(next);
  const stepsFrom = (pixel) =>
    neighboursOf(pixel, size)
      .filter(isOutside)
      .map((next) => valueOf(next) - valueOf(pixel));
  const steps = pixels.flatMap(stepsFrom);
  return steps.reduce((sum, step) => sum + step, 0) / (steps.length + WAND_SHORT_OUTLINE);
}

/** The pixels of the object at `seed`, or null if it has no edge. A clear object's dark rim wins over its bright middle. */
function objectByEdges(picture, seed, isFree) {
  const brightness = smoothedBrightness(picture);
  const grown = [1, -1].map((sign) => growRegion(seed, (pixel) => sign * brightness(pixel), isFree, picture));
  const candidates = grown.filter(Boolean).sort((a, b) => b.pixels.length - a.pixels.length);
  const strongest = Math.max(...candidates.map((candidate) => candidate.score));
  return candidates.find((candidate) => candidate.score >= WAND_RIM_SHARE * strongest)?.pixels ?? null;
}
