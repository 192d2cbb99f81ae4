// Turns a frame's samples and masks into the screen's pixels. Each screen pixel looks up its own sample, so an outline is
// thin, and true to the mask at any zoom.

/** What each status of a track is called, and the colour of its mask. */
const STATUSES = {
  fragment: ["fragment", "#00d68f"],
  unclean: ["fragment, merged or cut here", "#45b8ff"],
  pellet: ["intact pellet", "#00ffff"],
  parent: ["breaks up", "#7a7aff"],
  small: ["below the smallest size", "#9fb38f"],
  rejected: ["rejected", "#ff2d55"],
  still: ["still", "#f0e442"],
  dust: ["dust", "#e08bd0"],
  merged: ["merged", "#e69f00"],
  short: ["short track", "#ffd9b0"],
  noise: ["noise", "#b09070"],
  untracked: ["on no track", "#ff6a1a"],
  unmeasured: ["not measured", "#a0a8b8"],
};
/** The colours of a comparison: what only the shown labels have, what only the others have, and what both have. */
const COMPARED = { own: "#45b8ff", other: "#ff8a1a", both: "#00d68f" };

/** A colour as the four bytes of a canvas's pixel. @param {string} hex */
function packed(hex) {
  const [red, green, blue] = [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
  return (0xff000000 | (blue << 16) | (green << 8) | red) >>> 0;
}

/** The key in `STATUSES` of a mark. @param {Mark} mark */
function statusOf([, , , , status, isClean]) {
  return status === "fragment" && !isClean ? "unclean" : (status ?? "untracked");
}

/** The grey from 0 to 255 for each sample. @param {number} black @param {number} white @param {number} gamma */
function greyTable(black, white, gamma) {
  const table = new Uint8Array(65536);
  const low = clamp(Math.round(black), 0, 65535);
  const high = clamp(Math.round(white), low + 1, 65536);
  for (let sample = low; sample < high; sample++) {
    table[sample] = Math.round(255 * ((sample - low) / (high - low)) ** (1 / gamma));
  }
  return table.fill(255, high);
}

/** Each pixel's label: 0 off the mask, 1 for a region with no mark, and else its mark's index plus 2. */
function labelImage(runs, pixels) {
  const labels = new Uint16Array(pixels);
  for (let i = 0, end = 0; i < runs.length; i += 3) {
    const start = end + runs[i];
    end = start + runs[i + 1];
    labels.fill(runs[i + 2] + 1, start, end);
  }
  return labels;
}

/**
 * @typedef {object} MaskLayer
 * @property {Uint16Array} labels
 * @property {Uint32Array} colours The packed colour of each label.
 * @property {boolean[]} [isFilled] The labels that are filled even when masks are shown as outlines.
 */

/** A mask in the colours of its tracks' statuses. @param {Overlay} overlay @returns {MaskLayer} */
function statusLayer({ runs, marks }, pixels) {
  const palette = Object.fromEntries(Object.entries(STATUSES).map(([status, [, colour]]) => [status, packed(colour)]));
  const colours = Uint32Array.from([0, palette.unmeasured, ...marks.map((mark) => palette[statusOf(mark)])]);
  return { labels: labelImage(runs, pixels), colours };
}

/** Two masks in the colours of a comparison, and the area that has each label. @param {Uint16Array} own */
function comparedLayer(own, otherRuns) {
  const labels = labelImage(otherRuns, own.length);
  const areas = [0, 0, 0, 0];
  for (let i = 0; i < labels.length; i++) {
    labels[i] = (labels[i] ? 2 : 0) | (own[i] ? 1 : 0);
    areas[labels[i]]++;
  }
  const colours = Uint32Array.of(0, ...[COMPARED.own, COMPARED.other, COMPARED.both].map(packed));
  return { labels, colours, isFilled: [false, true, true, false], areas };
}

/** For each of `count` screen pixels and a margin on both sides, the frame's pixel there, or -1 beyond the frame. */
function sourceIndices(count, start, step, size, margin) {
  return Int32Array.from({ length: count + 2 * margin }, (_, i) => {
    const index = Math.floor(start + (i - margin + 0.5) * step);
    return index >= 0 && index < size ? index : -1;
  });
}

/**
 * Paints a part of a frame. What lies beyond the frame is transparent.
 * @param {ImageData} target @param {Picture} picture @param {Uint8Array} greys @param {?MaskLayer} layer
 * @param {object} how
 * @param {number} how.left The frame's coordinates at the target's top left corner, with `top`.
 * @param {number} how.step The frame's pixels for each of the target's.
 * @param {boolean} [how.fills] Whether masks are filled, and not only outlined.
 * @param {number} [how.line] An outline's width in the target's pixels.
 */
function paint(
  target,
  { width, height, channels, samples },
  greys,
  layer,
  { left, top, step, fills = false, line = 1 },
) {
  const out = new Uint32Array(target.data.buffer).fill(0);
  const across = target.width;
  const columns = sourceIndices(across, left, step, width, line);
  const rows = sourceIndices(target.height, top, step, height, line);
  const first = Math.max(
    columns.findIndex((column) => column >= 0),
    line,
  );
  const last = Math.min(
    columns.findLastIndex((column) => column >= 0),
    across + line - 1,
  );
  const labels = layer?.labels;
  for (let y = 0; y < target.height; y++) {
    if (rows[y + line] < 0) continue;
    const row = rows[y + line] * width;
    const start = y * across - line;
    if (channels === 1) {
      for (let i = first; i <= last; i++) out[start + i] = 0xff000000 | (0x010101 * greys[samples[row + columns[i]]]);
    } else {
      for (let i = first; i <= last; i++) {
        const at = (row + columns[i]) * channels;
        out[start + i] =
          0xff000000 | (greys[samples[at + 2]] << 16) | (greys[samples[at + 1]] << 8) | greys[samples[at]];
      }
    }
    if (!labels) continue;
    const above = rows[y] * width;
    const below = rows[y + 2 * line] * width;
    for (let i = first; i <= last; i++) {
      const column = columns[i];
      const label = labels[row + column];
      if (label === 0) continue;
      const before = columns[i - line];
      const after = columns[i + line];
      const isInside =
        (before | after | above | below) >= 0 &&
        labels[row + before] === label &&
        labels[row + after] === label &&
        labels[above + column] === label &&
        labels[below + column] === label;
      const colour = layer.colours[label];
      if (!isInside) out[start + i] = colour;
      else if (fills || layer.isFilled?.[label]) {
        out[start + i] = 0xff000000 | (((out[start + i] & 0xfefefe) >> 1) + ((colour & 0xfefefe) >> 1));
      }
    }
  }
}
