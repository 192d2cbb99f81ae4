// The small pictures of a report: its most doubtful frames, and one frame of each shot.

const DOUBTFUL_PIXELS = 400;

/** A small picture of a doubtful frame with its mask, which opens it in the player. @param {HeldFrame} held */
function doubtfulButton({ video, frame, overlay }) {
  const canvas = html("canvas");
  const name = html("strong", {}, lake.shots.length > 1 ? `${video}, frame ${frame}` : `Frame ${frame}`);
  const element = fill(
    button("", () => openVideo(video, frame), { class: "card" }),
    {},
    [canvas, name, html("small", {}, overlay.reason)],
  );
  loader(element)(async () => {
    const picture = await lake.source.picture(video, frame);
    const step = Math.max(picture.width, picture.height) / DOUBTFUL_PIXELS;
    const pixels = new ImageData(Math.ceil(picture.width / step), Math.ceil(picture.height / step));
    const layer = overlay.runs && statusLayer(overlay, picture.width * picture.height);
    paint(pixels, picture, greyTable(0, 255, 1), layer, { left: 0, top: 0, step, fills: true });
    Object.assign(canvas, { width: pixels.width, height: pixels.height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
  });
  return element;
}

/** @param {Thumbnail} thumbnail */
function shotFigure({ video, frame, jpeg }) {
  const { width, height } = lake.byName.get(video).facts;
  const image = html("img", {
    loading: "lazy",
    width,
    height,
    alt: `Frame ${frame}`,
    src: `data:image/jpeg;base64,${jpeg}`,
  });
  const caption = html(
    "figcaption",
    {},
    html("span", {}, videoLink(video, video, frame)),
    verdictBadge(lake.byName.get(video)),
  );
  image.addEventListener("click", () => openVideo(video, frame));
  return html("figure", { class: "card" }, image, caption);
}

/** Says which shots the report has no frames of. @param {string} what @param {Shot[]} shots */
function lackingNote(what, shots) {
  if (!shots.length) return null;
  const summary = html("summary", {}, `This report has no ${what} of ${counted(shots.length, "shot")}.`);
  return html("details", { class: "notes" }, summary, html("p", {}, shots.map((shot) => shot.video).join(", ")));
}

/** Fills the three sections with frames. */
function showPictures({ frames, doubtful, thumbnails }) {
  byId("doubtful").hidden = !doubtful.length;
  byId("thumbnails").append(...doubtful.map((index) => doubtfulButton(frames[index])));
  byId("every-shot").hidden = !thumbnails.length;
  byId("contact-sheet").append(...thumbnails.map(shotFigure));
  const pictured = new Set(thumbnails.map((thumbnail) => thumbnail.video));
  fill(byId("every-shot"), {}, [
    lackingNote(
      "picture",
      lake.shots.filter((shot) => !pictured.has(shot.video)),
    ),
  ]);
  if (!frames.length) return byId("frames").append(emptyNote("This report holds no frames."));
  lake.firstVideo = frames[doubtful[0] ?? 0].video;
  new Player(byId("frames"));
  const lacking = lake.shots.filter((shot) => !lake.source.heldFrames(shot.video).length);
  fill(byId("frames"), {}, [lackingNote("full-size frame", lacking)]);
}
