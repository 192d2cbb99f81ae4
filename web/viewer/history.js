// Saving and undoing decisions and edits, and the screen that lists the lake's versions.

class Journal {
  /** Whether the page shows a version on which decisions can be made. */
  canDecide = false;
  /** Decisions are sent one after another, in the order in which they were made. */
  #queue = Promise.resolve();
  #isUndoing = false;
  #load = loader(byId("screens"));

  /** @param {() => Promise<void>} refresh Shows the newest version. */
  constructor(refresh) {
    this.refresh = refresh;
    document.addEventListener("keydown", (event) => {
      const isUndo = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key.toLowerCase() === "z";
      if (
        !isUndo ||
        event.defaultPrevented ||
        event.target.closest("input[type=text], input[type=search], input[type=number]")
      )
        return;
      event.preventDefault();
      if (event.repeat || this.#isUndoing) return;
      if (this.#own.length) this.undo(this.#own.at(-1));
      else notify(false, "This tab has no decision to undo. The history has those of others.");
    });
  }

  /** The versions of this tab's decisions that are not undone, which outlast a reload. @returns {number[]} */
  get #own() {
    return JSON.parse(sessionStorage.getItem(location.search) ?? "[]");
  }

  set #own(versions) {
    sessionStorage.setItem(location.search, JSON.stringify(versions));
  }

  /**
   * Saves a video's settings, and tells whether they were saved. They are made once this tab's earlier decisions are in.
   * @param {(shot: Shot) => Record<string, string>} settings
   */
  decide(video, settings, keepsNumbers) {
    const request = () => ({ version: lake.version, video, settings: settings(lake.byName.get(video)) });
    return this.#commit("decide", request, keepsNumbers, (receipt) => this.#offerUndo(receipt));
  }

  /** Saves an edit of the shown column's labels. `onSaved` is called before the new version is shown. */
  edit(name, request, onSaved = () => {}) {
    const asSeen = { ...lake.source.subject, ...request };
    const afterSaving = (receipt) => {
      onSaved();
      return this.#offerUndo(receipt);
    };
    return this.#commit(name, () => asSeen, false, afterSaving);
  }

  #offerUndo(receipt) {
    if (!receipt) return null;
    this.#own = [...this.#own, receipt.version];
    return button("Undo", () => this.undo(receipt.version), { id: "undo" });
  }

  /** @param {number} version */
  async undo(version) {
    const request = () => ({ version });
    const forget = () => void (this.#own = this.#own.filter((own) => own !== version));
    this.#isUndoing = true;
    await this.#commit("undo", request, false, forget).finally(() => (this.#isUndoing = false));
  }

  /** Sends a change, says how it went, and shows the newest version, which after a conflict has the other's change. */
  #commit(name, request, keepsNumbers, onSaved) {
    const send = async () => {
      let isSaved = false;
      try {
        const receipt = await ask(name, request());
        isSaved = true;
        const offer = onSaved(receipt);
        const kept = receipt?.merged ? `It stays in ${counted(receipt.merged, "frame")}, merged with others. ` : "";
        if (receipt) notify(false, `Saved as version ${receipt.version}: ${receipt.change}. ${kept}`, offer);
        else notify(false, "The lake has that already, so nothing has changed.");
      } catch (error) {
        complain(error);
      }
      // Tracks are numbered anew when other frames or pixels are measured.
      if (isSaved && !keepsNumbers) view.set({ object: null });
      await this.refresh();
      return isSaved;
    };
    const sent = this.#queue.then(send);
    this.#queue = sent.catch(() => {});
    this.#load(() => this.#queue);
    return sent;
  }
}

/** Fills the screen of versions. @param {Element} container @param {Journal} journal @param {object[]} items */
function showHistory(container, journal, items) {
  const show = (row, text) =>
    html("a", { href: view.link({ version: row.version, screen: null, object: null }) }, text);
  const undo = ({ can_undo, version }) => {
    const attributes = { id: `undo-${version}`, "aria-label": `Undo version ${version}` };
    return can_undo && journal.canDecide ? button("Undo", () => journal.undo(version), attributes) : "";
  };
  const columns = [
    { key: "version", heading: "Version", format: String, content: show },
    { key: "time", heading: "Time" },
    { key: "can_undo", heading: "Decision", content: undo },
    { key: "change", heading: "Change" },
  ];
  const saved = { table: (rows) => tableOf(["version", "time", "change"], rows) };
  const note = "The latest versions. A click shows the lake as it was. Undoing a decision keeps all later ones.";
  refill(
    container,
    html("p", { class: "notes" }, note),
    dataTable({ id: "history", title: "History", columns, items, saved }),
  );
}
