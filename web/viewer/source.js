// The `Source` of the viewer, which asks its server about one version and one column of the lake.

/** The replies to this many of the latest calls are kept, which is what makes asking ahead pay. */
const MAX_KEPT_REPLIES = 24;

/** Calls the server, and gives its response. @param {string} name @param {object} request */
async function call(name, request = {}) {
  const options = { method: "POST", body: JSON.stringify(request) };
  // The query of the page's own address has the token.
  const response = await fetch(`/api/${name}${location.search}`, options).catch(() => {
    // The browser keeps unsaved drawings for one port.
    const command = `framelake view --port ${location.port}`;
    throw new Refusal(`The viewer has stopped. Run \`${command}\`, and open the address that it prints.`);
  });
  if (!response.ok) throw new Refusal(await response.text());
  return response;
}

/** Calls the server, and gives its reply as JSON. @param {string} name @param {object} request */
const ask = async (name, request) => (await call(name, request)).json();

class LiveSource {
  isLive = true;
  #replies = new Map();

  /** @param {number} version @param {?string} column @param {Made[]} columns @param {object[]} history */
  constructor(version, column, columns, history) {
    this.subject = { version, column };
    this.columns = columns;
    this.history = history;
  }

  /** A reply, from the latest ones if it is among them. A version never changes, so none goes out of date. */
  #cached(name, request, read = (response) => response.json()) {
    const key = JSON.stringify([name, request]);
    const reply = this.#replies.get(key) ?? call(name, { ...this.subject, ...request }).then(read);
    this.#replies.delete(key);
    this.#replies.set(key, reply);
    if (this.#replies.size > MAX_KEPT_REPLIES) this.#replies.delete(this.#replies.keys().next().value);
    reply.catch(() => this.#replies.delete(key));
    return reply;
  }

  comparison(videos, by) {
    return this.#cached("comparison", { videos, by });
  }

  async fragments(_, groups, within) {
    return rowsOf(await ask("fragments", { ...this.subject, videos: groups.flatMap((group) => group.videos), within }));
  }

  heldFrames() {
    return null;
  }

  picture(video, frame, crop) {
    return this.#cached("pixels", { video, frame, crop }, async (response) => {
      return { ...JSON.parse(response.headers.get("x-frame")), samples: new Uint16Array(await response.arrayBuffer()) };
    });
  }

  /** The temperature for each sample, or an empty list without a calibration. @param {number} zero */
  temperatures(video, zero) {
    return this.#cached(
      "temperatures",
      { video, lowest: -zero },
      async (response) => new Float32Array(await response.arrayBuffer()),
    );
  }

  async overlay(video, frame) {
    return this.subject.column == null ? null : this.#cached("overlay", { video, frame });
  }

  /** What the labels can be compared with: each other column, each model, and this column in each other version. */
  comparable() {
    const { version, column } = this.subject;
    const columns = this.columns
      .filter((made) => made.column !== column)
      .map((made) => [`column:${made.column}`, made.column]);
    const others = this.history.filter((row) => row.version !== version && row.columns.includes(column));
    const models = lake.made.holds_boxes ? [] : lake.models.map((name) => [`model:${name}`, `model ${name}`]);
    return [
      ...columns,
      ...models,
      ...others.map((row) => [`version:${row.version}`, `version ${row.version}`, row.change]),
    ];
  }

  /** The labels of one of `comparable`. @param {string} against */
  otherOverlay(video, frame, against) {
    const [, kind, name] = against.match(/^(\w+):(.*)$/s);
    if (kind === "model") return this.#cached("preview", { video, frame, model: name });
    const other = kind === "column" ? { column: name } : { version: Number(name) };
    return this.#cached("overlay", { video, frame, compared_on: this.subject.version, ...other });
  }

  object(video, number) {
    return this.#cached("object", { video, number });
  }

  /** @returns {Promise<Editable>} */
  editable(video, frame) {
    return this.#cached("editable", { video, frame });
  }

  async toAnnotate() {
    return rowsOf(await this.#cached("to_annotate", {}));
  }

  landmarks(video) {
    return this.#cached("landmarks", { video });
  }
}
