// The section that compares shots: its controls, its charts, the table of groups, and the fragments behind a bar.

/** The choices that change which fragments a bar stands for. */
const BAR_INPUTS = ["shot", "by", "filter", "verdict", "log-size", "column"];

/** The column of `videos` by which shots are grouped, or null. */
function groupedBy() {
  const by = view.get("by", lake.by ?? "");
  return factNames().includes(by) ? by : null;
}

/** Why shots are missing from a comparison, with a line for each reason. @param {Shot[]} shots @param {Comparison} found */
function omissions(shots, { groups, problem, speed }) {
  const included = new Set(groups.flatMap((group) => group.videos));
  const reason = (shot) => {
    if (!included.has(shot.video)) return withheld(shot) ?? (problem ? null : "no scale");
    return speed === "speed_m_s" && shot.facts.fps == null ? "no frame rate, so only in the charts of size" : null;
  };
  const byReason = Map.groupBy(shots.filter(reason), reason);
  const line = ([text, own]) => html("li", {}, `${listing(own.map((shot) => shot.video))}: ${text}.`);
  return [...byReason].map(line);
}

class Distributions {
  note = html("p", { id: "distributions-note" });
  omitted = html("ul", { id: "omitted", class: "notes", "aria-label": "Shots that are not in the charts" });
  charts = html("div", { id: "charts", class: "charts" });
  groups = html("div");
  list = html("div", { id: "fragment-list" });
  trend = new TrendCard();
  shotMenu = menu("shot");
  byMenu = menu("by");
  /** @type {?Grouping} */
  grouping = null;

  /** @param {Element} container @param {() => boolean} isShown Nothing is loaded for a section that is out of sight. */
  constructor(container, isShown = () => true) {
    this.isShown = isShown;
    this.load = contentLoader(this.charts);
    this.loadList = contentLoader(this.list);
    view.watch(["lake"], () => this.#fillMenus());
    const fits = [...Object.entries(FITS), ["none", "none"]];
    this.shapeControls = html(
      "span",
      { class: "controls" },
      labelled("Cumulative", view.bind("cumulative", checkbox("cumulative"))),
      labelled("Log x", view.bind("log-size", checkbox("log-size"))),
      labelled("Log y", view.bind("log-share", checkbox("log-share"))),
      labelled(
        "95% intervals",
        view.bind("intervals", checkbox("intervals"), () => "1"),
      ),
      labelled(
        "Fit",
        view.bind("fit", menu("fit", fits), () => "parks"),
      ),
    );
    const controls = html(
      "div",
      { class: "controls" },
      labelled("Shots", view.bind("shot", this.shotMenu)),
      labelled(
        "Group by",
        view.bind("by", this.byMenu, () => lake.by ?? ""),
      ),
      this.shapeControls,
      this.note,
    );
    container.append(controls, this.omitted, this.charts, this.list, this.groups);
    view.watch(BAR_INPUTS, () => view.get("bar") && view.set({ bar: null }));
    view.watch(["lake", "screen", "shot", "by", "filter", "verdict"], () => this.#compare());
    view.watch(["cumulative", "log-size", "log-share", "intervals", "fit", "figure", "across"], () => this.#draw());
    view.watch(["bar"], () => this.#listFragments(true));
  }

  #fillMenus() {
    const groupings = lake.source?.isLive ? factNames() : [lake.by].filter(Boolean);
    setOptions(this.shotMenu, [["", "All"], ...lake.shots.map(({ video }) => [video, video])]);
    setOptions(this.byMenu, [["", "nothing"], ...groupings.map((name) => [name, name])]);
    this.shotMenu.parentElement.hidden = lake.shots.length < 2;
    this.byMenu.parentElement.hidden = !groupings.length;
    this.shapeControls.hidden = Boolean(lake.made?.holds_boxes);
  }

  /** The shots that pass the table's filter, and their names unless they are all. A report's charts are fixed. */
  #filtered() {
    const shots = lake.source?.isLive ? filteredShots() : lake.shots;
    return { shots, videos: shots.length < lake.shots.length ? shots.map((shot) => shot.video) : null };
  }

  /** The shots to compare: the one that is chosen, or else those that pass the filter. */
  #chosen() {
    const shot = lake.byName.get(view.get("shot"));
    return shot ? { shots: [shot], videos: [shot.video] } : this.#filtered();
  }

  #compare() {
    if (!this.isShown()) return;
    this.grouping = null;
    for (const part of [this.note, this.omitted, this.groups, this.list]) part.replaceChildren();
    this.load(async (isStale) => {
      if (!lake.made) throw new Refusal("The lake has no masks or boxes yet: make them with `framelake label`.");
      if (!lake.isMeasured) throw new Refusal("The shots are not measured yet.");
      if (lake.made.holds_boxes) return this.#draw();
      const { videos } = this.#chosen();
      const comparison = await lake.source.comparison(videos, groupedBy());
      if (isStale()) return;
      this.grouping = new Grouping(comparison, videos);
      this.#draw();
      await this.#listFragments(false);
    });
  }

  #draw() {
    if (!this.isShown() || !lake.isMeasured) return;
    const all = this.#filtered();
    const focused = document.activeElement;
    const trend = () => all.shots.length > 1 && this.trend.draw(all.shots, all.videos);
    const scope = all.videos
      ? ` The filter keeps ${whole(all.shots.length)} of ${counted(lake.shots.length, "shot")}.`
      : "";
    if (lake.made.holds_boxes) {
      const { videos } = this.#chosen();
      const names = new Set(videos);
      const events = lake.events.filter((event) => !videos || names.has(event.video));
      this.note.textContent = `${counted(events.length, "event")}.${scope}`;
      refill(this.charts, trend(), eventScatterCard(events, videos));
      this.groups.replaceChildren(eventTable(events, videos));
    } else if (this.grouping) {
      const { groups } = this.grouping;
      const fragments = counted(sum(groups.map((group) => group.fragments)), "fragment");
      this.note.textContent = `${fragments} in ${counted(sum(groups.map((group) => group.videos.length)), "shot")}.${scope}`;
      this.omitted.replaceChildren(...omissions(this.#chosen().shots, this.grouping.comparison));
      refill(this.charts, ...this.#fragmentCards(), trend());
      refill(this.groups, groups.length > 0 && groupTable(this.grouping));
    }
    if (this.charts.contains(focused)) focused.focus({ preventScroll: true });
  }

  /** The charts of the fragments, or the true reason why there are none. */
  #fragmentCards() {
    const { grouping } = this;
    const { groups, problem } = grouping.comparison;
    const { shots } = this.#chosen();
    if (problem) return [emptyNote(`${problem} Choose one shot, or another grouping.`)];
    if (!shots.length) return [emptyNote("No shot passes the filter.")];
    if (!groups.length) {
      const reasons = [...new Set(shots.map(withheld))].join("; ");
      return [
        emptyNote(
          `There is no distribution, since ${shots.length > 1 ? "no shot has" : "this shot has no"} figures: ${reasons}.`,
        ),
      ];
    }
    if (!groups.some((group) => group.fragments)) return [emptyNote("No fragments were found.")];
    const style = {
      isCumulative: view.get("cumulative") === "1",
      isLogAcross: view.get("log-size") === "1",
      isLogUp: view.get("log-share") === "1",
      hasIntervals: view.get("intervals") !== "0",
      fit: view.get("fit", "parks"),
    };
    const histogram = (kind, byVolume) => histogramCard(grouping, kind, byVolume, style, (bar) => view.set({ bar }));
    const sizes = [histogram("size", false), histogram("size", true)];
    return [...sizes, histogram("speed", false), histogram("speed", true), scatterCard(grouping, style)];
  }

  /** @param {boolean} takesFocus */
  #listFragments(takesFocus) {
    return this.loadList(async (isStale) => {
      const bar = this.grouping && view.get("bar");
      const parts = bar ? await fragmentList(this.grouping, view.get("log-size") === "1", bar) : [];
      if (isStale()) return;
      this.list.replaceChildren(...parts);
      if (!takesFocus || !parts.length) return;
      this.list.scrollIntoView({ block: "nearest" });
      (this.list.querySelector("a") ?? byId("close-fragments")).focus({ preventScroll: true });
    });
  }
}
