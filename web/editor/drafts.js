// The unsaved corrections, which the browser keeps for each frame, so that a reload or a failed save loses nothing.

/** A frame's draft keeps this many steps to undo. The browser's storage holds the latest alone. */
const MAX_UNDO_STEPS = 200;

class DraftStore {
  /** Each frame's changes, the latest last, by their key. @type {Map<string, object[]>} */
  #steps = new Map();

  /** @param {(key: string) => void} onChange Hears that another tab has changed a draft. */
  constructor(onChange) {
    addEventListener("storage", ({ key }) => {
      this.#steps.delete(key);
      onChange(key);
    });
  }

  #prefix() {
    return `draft ${JSON.stringify([lake.id, lake.made?.column])} `;
  }

  /** @param {{video: string, frame: number}} place */
  keyOf({ video, frame }) {
    return this.#prefix() + JSON.stringify([video, frame]);
  }

  /** The frames of the shown column that have a draft. @returns {{video: string, frame: number}[]} */
  frames() {
    const keys = new Set([...Object.keys(localStorage), ...this.#steps.keys()]);
    const own = [...keys].filter((key) => key.startsWith(this.#prefix()) && this.latest(key)).sort();
    const places = own.map((key) => JSON.parse(key.slice(this.#prefix().length)));
    return places.map(([video, frame]) => ({ video, frame })).filter(({ video }) => lake.byName.has(video));
  }

  /** A frame's change, or null if it has none. */
  latest(key) {
    return this.#steps.get(key)?.at(-1) ?? JSON.parse(localStorage.getItem(key));
  }

  push(key, change) {
    const steps = this.#stepsOf(key);
    if (JSON.stringify(change) === JSON.stringify(steps.at(-1) ?? null)) return;
    this.#store(key, [...steps.slice(1 - MAX_UNDO_STEPS), change]);
  }

  undo(key) {
    this.#store(key, this.#stepsOf(key).slice(0, -1));
  }

  clear(key) {
    this.#store(key, []);
  }

  #stepsOf(key) {
    return this.#steps.get(key) ?? [this.latest(key)].filter(Boolean);
  }

  #store(key, steps) {
    if (steps.length) this.#steps.set(key, steps);
    else this.#steps.delete(key);
    try {
      if (steps.at(-1)) localStorage.setItem(key, JSON.stringify(steps.at(-1)));
      else localStorage.removeItem(key);
    } catch {
      notify(true, "The browser has no room for this drawing, so a reload would lose it. Save it now.");
    }
  }
}
