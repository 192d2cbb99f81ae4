// The panel that fine-tunes a model on the shown column, shows its progress and its masks, and relabels with it.

const TASK_POLL_MS = 500;
const DEFAULT_START = "builtin/fragments";

class TrainingPanel {
  element = html("section", { id: "training", "aria-label": "Fine-tuning" });
  /** The server's latest task. @type {?Task} */
  #task = null;
  #name = html("input", { id: "model-name", type: "text", size: 10, value: "tuned", autocomplete: "off" });
  #from = menu("model-from");
  #minutes = html("input", { id: "minutes", type: "number", min: 0.5, step: 0.5, value: 3 });
  #load = loader(this.element);

  /** @param {Editor} editor @param {() => Promise<void>} refresh Shows the newest version. */
  constructor(editor, refresh) {
    this.editor = editor;
    this.refresh = refresh;
    editor.element.append(this.element);
    view.watch(["lake"], () => {
      const chosen = this.#from.value || DEFAULT_START;
      setOptions(
        this.#from,
        lake.models.map((name) => [name, name]),
      ).value = chosen;
    });
    view.watch(["lake", "drafts", "against"], () => this.#draw());
    ask("task").then(
      (task) => this.#follow(task),
      () => {},
    );
  }

  get #isRunning() {
    return Boolean(this.#task) && !this.#task.outcome && !this.#task.error;
  }

  #start(name, request) {
    return this.#load(async () => void this.#follow(await ask(name, request)).catch(complain));
  }

  /** Shows a task until it ends, and then its result: the new model's masks, or the new column. @param {?Task} task */
  async #follow(task) {
    this.#task = task;
    const wasRunning = this.#isRunning;
    for (this.#draw(); this.#isRunning; this.#draw()) {
      await delay(TASK_POLL_MS);
      this.#task = await ask("task").catch((error) => ({ ...this.#task, error: error.message }));
    }
    const { outcome, model } = this.#task ?? {};
    if (!wasRunning || !outcome) return;
    await this.refresh();
    if (outcome.column) view.set({ column: outcome.column, against: null, object: null });
    else if (outcome.is_added) view.set({ against: `model:${model}` });
    this.#draw();
  }

  /** The rows that describe the latest task. */
  #taskRows() {
    const { kind, model, done, total, outcome, error } = this.#task;
    if (error) return [html("pre", { id: "task-error", role: "alert" }, error)];
    if (!outcome) {
      const bar = html("progress", { id: "task-progress", max: total, value: total ? done : null });
      const text = kind === "finetune" ? `Training ${model}` : `Labelling with ${model}`;
      return [
        html(
          "div",
          { class: "controls" },
          labelled(text, bar),
          button("Stop", () => ask("stop"), { id: "stop-task" }),
        ),
      ];
    }
    const failures = outcome.failed ? ` ${counted(outcome.failed, "frame")} failed: ${outcome.why}` : "";
    const text =
      outcome.summary ??
      `${outcome.column} has the masks of ${model} in ${counted(outcome.frames, "frame")}.${failures}`;
    return [
      html("pre", { id: "task-outcome", class: outcome.is_better === false || failures ? "doubtful" : null }, text),
    ];
  }

  /** The button that labels all videos with the model whose masks are being compared. Imported labels are kept. */
  #relabelRow() {
    const model = view.get("against")?.match(/^model:(.*)$/s)?.[1];
    if (!lake.models.includes(model)) return null;
    const column = lake.made.expression == null ? "mask" : lake.made.column;
    const relabel = button(`Relabel ${column} with ${model}`, () => this.#start("relabel", { model, column }), {
      id: "relabel",
      title: "In all videos. Corrections stay, and `framelake restore` brings the old masks back",
    });
    return html("div", { class: "controls" }, relabel);
  }

  #draw() {
    this.element.hidden = !lake.made || lake.made.holds_boxes;
    if (this.element.hidden || !this.editor.isOn) return;
    const checked = lake.checkedFrames[lake.made.column];
    const isDistilling = !checked && lake.made.models.length > 0;
    const hasDrafts = this.editor.drafts.frames().length > 0;
    const finetune = () => {
      const settings = {
        name: this.#name.value.trim(),
        from: this.#from.value,
        minutes: this.#minutes.valueAsNumber || 0,
      };
      return this.#start("finetune", { labels: lake.made.column, ...settings });
    };
    const source = isDistilling
      ? "No frame is checked, so this would copy the column's model."
      : `${counted(checked, "frame")} of ${lake.made.column} checked.`;
    const form = html(
      "fieldset",
      { disabled: this.#isRunning ? "" : null },
      html("div", { class: "controls" }, labelled("Name", this.#name), labelled("Minutes", this.#minutes)),
      html(
        "div",
        { class: "controls" },
        labelled("From", this.#from),
        button(isDistilling ? "Distil" : "Fine-tune", finetune, { id: "finetune", disabled: hasDrafts ? "" : null }),
      ),
      this.#relabelRow(),
    );
    const hint = html(
      "p",
      { id: "training-hint", class: "hint" },
      hasDrafts ? "Save or discard the drawings first." : source,
    );
    refill(this.element, html("h3", {}, "A new model"), hint, form, ...(this.#task ? this.#taskRows() : []));
  }
}
