// What a page shows. `lake` has the data of one version and one column. `view` has the user's choices, which the address
// holds, so that a reload or a link keeps them.

const lake = {
  version: 0,
  /** @type {?Made} */
  made: null,
  /** @type {?Source} */
  source: null,
  /** @type {Shot[]} */
  shots: [],
  /** @type {Map<string, Shot>} */
  byName: new Map(),
  /** The condition on `videos` that a report was made with. @type {?string} */
  predicate: null,
  /** The column of `videos` that a report was asked to compare by. @type {?string} */
  by: null,
  /** The video that the player shows until another is chosen. @type {?string} */
  firstVideo: null,
  /** The rows of `events`, the hottest first. @type {object[]} */
  events: [],
  /** In the viewer: the lake's id, its segmenters' names, and each column's number of checked frames. */
  id: null,
  models: [],
  checkedFrames: {},
  /** Whether `shots` has the figures yet, or only the rows of `videos`. */
  isMeasured: false,

  /** Takes in the rows of `videos`, and those of `shots` if they are known. @param {Table} videos @param {?Table} shots */
  setShots(videos, shots) {
    const facts = new Map(rowsOf(videos).map((row) => [row.video, row]));
    const rows = shots ? rowsOf(shots) : [...facts.keys()].map((video) => ({ video }));
    this.shots = rows.map((row) => Object.assign(row, { facts: facts.get(row.video) }));
    this.byName = new Map(this.shots.map((shot) => [shot.video, shot]));
    this.isMeasured = Boolean(shots);
  },
};

/** An object for each row. They have no prototype, since users name columns. @param {Table} table */
function rowsOf({ names, rows }) {
  return rows.map((values) => {
    const row = Object.create(null);
    names.forEach((name, i) => (row[name] = values[i]));
    return row;
  });
}

/** Browsers limit how often the address may change. */
const ADDRESS_INTERVAL_MS = 150;

class View {
  #values = new URLSearchParams(location.hash.slice(1));
  /** @type {{names: string[], listener: () => any}[]} */
  #watchers = [];
  #isThrottled = false;

  constructor() {
    addEventListener("hashchange", () => this.#replace(new URLSearchParams(location.hash.slice(1))));
  }

  /** @param {string} name @param {?string} fallback */
  get(name, fallback = null) {
    return this.#values.get(name) ?? fallback;
  }

  /** A choice as a number, or null if it is absent or no number. @param {string} name */
  number(name) {
    const value = Number.parseFloat(this.get(name));
    return Number.isFinite(value) ? value : null;
  }

  /** Changes choices. Null clears one. @param {Record<string, any>} changes */
  set(changes) {
    this.#replace(this.#with(changes));
    this.#writeAddress();
  }

  /** Changes choices as a step that the browser's Back button undoes. @param {Record<string, any>} changes */
  go(changes) {
    history.replaceState(null, "", this.link({}));
    history.pushState(null, "", this.link(changes));
    this.#replace(this.#with(changes));
  }

  /** The address of the view with these changes. @param {Record<string, any>} changes */
  link(changes) {
    return `#${this.#with(changes)}`;
  }

  /** Calls `listener` when any of these choices changes. "lake" stands for the data, and "scene" for the shown frame. */
  watch(names, listener) {
    this.#watchers.push({ names, listener });
  }

  /** Tells the watchers of these names that they have changed. @param {string[]} changed */
  announce(...changed) {
    for (const { names, listener } of this.#watchers) {
      if (names.some((name) => changed.includes(name))) listener();
    }
  }

  /** Ties a control to a choice, whose default stays out of the address. @param {() => string} fallback */
  bind(name, control, fallback = () => "") {
    const isBox = control.type === "checkbox";
    const show = () => {
      const value = this.get(name, fallback());
      if (isBox) control.checked = value === "1";
      else if (control.value !== value) control.value = value;
    };
    control.addEventListener(control.tagName === "SELECT" ? "change" : "input", () => {
      const value = isBox ? String(Number(control.checked)) : control.value;
      this.set({ [name]: value === (fallback() || (isBox ? "0" : "")) ? null : value });
    });
    this.watch([name, "lake"], show);
    show();
    return control;
  }

  #with(changes) {
    const values = new URLSearchParams(this.#values);
    for (const [name, value] of Object.entries(changes)) {
      if (value == null) values.delete(name);
      else values.set(name, value);
    }
    return values;
  }

  #replace(values) {
    const names = [...this.#values.keys(), ...values.keys()];
    const changed = names.filter((name) => values.get(name) !== this.#values.get(name));
    this.#values = values;
    this.announce(...changed);
  }

  async #writeAddress() {
    if (this.#isThrottled) return;
    this.#isThrottled = true;
    for (let written = null; written !== this.link({}); await delay(ADDRESS_INTERVAL_MS)) {
      written = this.link({});
      history.replaceState(null, "", written);
    }
    this.#isThrottled = false;
  }
}

const view = new View();

/** The choices that open a video in the player, at a frame and with a track or event picked if those are given. */
function openingAt(video, frame = null, object = null) {
  const screen = lake.source?.isLive ? "frames" : null;
  return { screen, video, frame, object, zoom: null, x: null, y: null, black: null, white: null };
}

/** Opens a video in the player, and brings the player into sight. */
function openVideo(video, frame = null, object = null) {
  if (lake.source.heldFrames(video)?.length === 0) {
    notify(false, `This report holds no full-size frame of ${video}. \`framelake view\` shows all frames.`);
    return;
  }
  view.go(openingAt(video, frame, object));
  byId("player").scrollIntoView({ block: "nearest" });
  byId("stage").focus({ preventScroll: true });
}

/** A link that opens a video in the player, in this tab or a new one. Without a player it is plain text. */
function videoLink(text, video, frame = null, object = null) {
  if (!lake.source || lake.source.heldFrames(video)?.length === 0) return text;
  const link = html("a", { href: view.link(openingAt(video, frame, object)) }, text);
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    openVideo(video, frame, object);
  });
  return link;
}
