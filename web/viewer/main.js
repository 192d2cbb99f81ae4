// The entry point of the viewer: its screens, and which version and column of the lake they show.

const SCREENS = { shots: "Shots", frames: "Frames", distributions: "Distributions", history: "History" };
/** How often the page asks for a newer version, and for the progress while shots are being measured. */
const POLL_MS = { idle: 5000, measuring: 500 };
/** The table waits this long for its figures, and is then shown without them until they come. */
const FIGURE_PATIENCE_MS = 1000;

const currentScreen = () => (Object.hasOwn(SCREENS, view.get("screen")) ? view.get("screen") : "shots");

function showScreen() {
  for (const name of Object.keys(SCREENS)) {
    byId(`screen-${name}`).hidden = name !== currentScreen();
    byId(`go-${name}`).ariaCurrent = name === currentScreen() ? "page" : null;
  }
}

/** Says which version is shown. A newer one is offered and not forced, so that no figure changes under the user. */
function showVersion(newest) {
  const showNewest = () => {
    // Another version may number its tracks differently.
    if (view.get("version") != null) return view.go({ version: null, object: null });
    view.set({ object: null });
    openLake();
  };
  const offer = newest > lake.version && button(`Show the newest, ${newest}`, showNewest, { id: "show-newest" });
  const title = lake.made ? html("span", {}, ...provenance(lake.made)).textContent : null;
  refill(byId("version"), html("span", { title }, `Lake version ${lake.version}`), offer);
}

/** Asks for the lake's newest version and the progress of measuring, for as long as the page is open. */
async function poll() {
  for (let waited = 0; ; waited += POLL_MS.measuring) {
    await delay(POLL_MS.measuring);
    const isMeasuring = Boolean(lake.made) && !lake.isMeasured && byId("app").ariaBusy === "true";
    if (document.hidden || !lake.version || (!isMeasuring && waited < POLL_MS.idle)) continue;
    waited = 0;
    const status = await ask("status").catch(() => null);
    if (!status) continue;
    showVersion(status.newest);
    if (isMeasuring && !lake.isMeasured)
      byId("progress").textContent = `Measuring: ${counted(status.videos_left, "video")} to go`;
  }
}

/** The column to show: the chosen one, or else the one that SQL's views read, or else the first. @param {Made[]} columns */
function chosenColumn(columns) {
  const named = [view.get("column"), "mask", "boxes"].map((name) => columns.find((made) => made.column === name));
  return named.find(Boolean) ?? columns[0] ?? null;
}

const loadLake = loader(byId("app"));

/** Loads the chosen version, or the newest. It returns once that is shown, which may be before its shots are measured. */
function openLake() {
  const shown = Promise.withResolvers();
  const loaded = loadLake(async (isStale) => {
    const history = ask("history");
    history.catch(() => {});
    const { newest } = await ask("status");
    const version = view.number("version") ?? newest;
    const contents = await ask("lake", { version });
    const made = chosenColumn(contents.columns);
    const measuring = made && ask("shots", { version, column: made.column });
    const early = await Promise.race([measuring?.catch(() => null), delay(FIGURE_PATIENCE_MS)]);
    const source = new LiveSource(version, made?.column, contents.columns, await history);
    if (isStale()) return;

    const show = (measured) => {
      Object.assign(lake, { version, made, source, events: measured?.events ? rowsOf(measured.events) : [] });
      Object.assign(lake, { id: contents.id, models: contents.models, checkedFrames: contents.checked_frames });
      lake.setShots(contents.videos, measured?.shots);
      byId("progress").textContent = "";
      byId("warnings").replaceChildren(...(made ? shotWarnings(null) : []));
      view.announce("lake");
    };
    journal.canDecide = !contents.is_read_only && view.number("version") == null;
    document.title = `${contents.location.split("/").findLast(Boolean)} · framelake`;
    setOptions(
      byId("column"),
      contents.columns.map(({ column }) => [column, column]),
    ).value = made?.column;
    byId("column").parentElement.hidden = !made;
    show(early);
    showVersion(newest);
    showHistory(byId("screen-history"), journal, source.history);
    shown.resolve();
    if (!made) return;
    const measured = await measuring.finally(() => (byId("progress").textContent = ""));
    if (!early && !isStale()) show(measured);
    const outdated = new Map(await ask("outdated", { version }));
    if (!isStale()) byId("warnings").replaceChildren(...shotWarnings(outdated.get(made.column)));
  });
  return Promise.race([shown.promise, loaded]);
}

for (const [screen, text] of Object.entries(SCREENS)) {
  byId("screens").append(button(text, () => view.go({ screen }), { id: `go-${screen}` }));
}
byId("column").addEventListener("change", ({ target }) =>
  view.go({ column: target.value, object: null, against: null }),
);
view.watch(["screen"], showScreen);
view.watch(["version", "column"], openLake);
showScreen();

const journal = new Journal(openLake);
const isReady = (screen) => () => currentScreen() === screen && lake.source != null;
const player = new Player(byId("screen-frames"), isReady("frames"));
new Decisions(player, journal);
new TrainingPanel(new Editor(player, journal), openLake);
new ShotTable(byId("screen-shots"), false);
new Distributions(byId("screen-distributions"), isReady("distributions"));
openLake();
poll();
