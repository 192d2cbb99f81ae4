// The `Source` of a report, which answers from the data in its own page.

/** At most this many decoded frames are kept. */
const MAX_DECODED = 16;

/** The context of a canvas that holds a JPEG, which is given in base64. @param {string} jpeg */
async function decodeJpeg(jpeg) {
  const image = new Image();
  image.src = `data:image/jpeg;base64,${jpeg}`;
  await image.decode();
  const context = new OffscreenCanvas(image.width, image.height).getContext("2d", { willReadFrequently: true });
  context.drawImage(image, 0, 0);
  return context;
}

class ReportSource {
  isLive = false;
  #decoded = new Map();

  constructor(report) {
    this.report = report;
    /** @type {Map<string, HeldFrame[]>} */
    this.frames = Map.groupBy(report.frames, (frame) => frame.video);
    this.tracks = Map.groupBy(report.tracks, ([shot]) => lake.shots[shot].video);
  }

  async comparison(videos, by) {
    const { comparisons, single_shots } = this.report;
    if (!videos || lake.shots.length === 1) return comparisons.find((own) => own.by === by) ?? comparisons[0];
    const single = single_shots.find(({ groups }) => groups[0].videos[0] === videos[0]);
    if (single) return single;
    const lacks = "This report has no room for the distribution of each shot, and lacks this one's.";
    return { ...comparisons[0], groups: [], problem: withheld(lake.byName.get(videos[0])) ? null : lacks };
  }

  async fragments(comparison, groups, within) {
    const all = groups.flatMap((group) => sampledFragments(comparison, group));
    if (!within) return all;
    const [quantity, { is_log, width, first, last }] = within;
    const bin = (value) => Math.floor((is_log ? Math.log10(value) : value) / width + 1e-9);
    return all.filter(({ [quantity]: value }) => value > 0 && bin(value) >= first && bin(value) <= last);
  }

  heldFrames(video) {
    return this.frames.get(video)?.map((held) => held.frame) ?? [];
  }

  #held(video, frame) {
    return this.frames.get(video).find((held) => held.frame === frame);
  }

  async picture(video, frame, crop) {
    const held = this.#held(video, frame);
    if (!this.#decoded.has(held)) this.#decoded.set(held, decodeJpeg(held.jpeg));
    const decoded = this.#decoded.get(held);
    if (this.#decoded.size > MAX_DECODED) this.#decoded.delete(this.#decoded.keys().next().value);
    const context = await decoded;
    const [left, top, right, bottom] = crop ?? [0, 0, context.canvas.width, context.canvas.height];
    const { width, height, data } = context.getImageData(left, top, right - left, bottom - top);
    return { width, height, channels: 4, zero: 0, levels: [0, 255], time_s: held.time_s, samples: data };
  }

  async overlay(video, frame) {
    return this.#held(video, frame).overlay;
  }

  async object(video, number) {
    const found = this.tracks.get(video)?.find(([, detail]) => detail.track === number);
    if (!found)
      throw new Refusal(`Track ${number} is in none of the frames that this report holds. \`framelake view\` has all.`);
    return found[1];
  }

  async landmarks(video) {
    const doubtful = this.report.doubtful
      .map((index) => this.report.frames[index])
      .filter((held) => held.video === video);
    const fullest = this.frames.get(video).reduce((a, b) => (b.overlay.marks.length > a.overlay.marks.length ? b : a));
    return { opening: (doubtful[0] ?? fullest).frame, doubtful: doubtful.map((held) => held.frame) };
  }
}
