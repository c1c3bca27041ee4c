// The task's figure, the samples that the file gets most wrong, and the commands that were tried as fixes.

const STATES = { good: "good", poor: "noisy", ruined: "ruined", unsure: "fair" };
const points = (value) => (Math.abs(value) < 0.05 ? 0 : value).toFixed(1);
const change = (share) => `${share < -0.005 ? "-" : "+"}${Math.abs(100 * share).toFixed(0)}%`;

function taskCard(task) {
  const [low, high] = task.interval.map(points);
  const seen = task.samples_seen > 0 ? `, ${task.samples_seen} already seen` : "";
  const [part, share] = Object.entries(task.part_shares)[0] ?? [];
  return html(
    "div",
    { class: `card ${STATES[task.state]}` },
    html("h3", {}, `${task.name}${task.recognised ? " (recognised)" : ""}: ${task.metric}`),
    html("div", { class: "figure" }, `loses ${task.labelled ? "" : "about "}${points(task.drop)} points, ${task.state}`),
    html("p", {}, `95% interval: ${low} to ${high}.`, part !== undefined && ` The ${part} cause ${percent(share)} of it.`),
    task.labelled && html("p", {}, `The source gets ${points(task.source)}, and the file ${points(task.file)}.`),
    quiet(
      task.labelled ? "Measured on " : "Estimated without labels on ",
      `${counted(task.samples, "sample")}${seen}. Agreement with the source: ${points(task.agreement)}.`,
      Object.entries(task.details).map(([name, value]) => ` ${name}: ${rounded(value)}.`),
      task.samples_to_settle !== null && ` About ${task.samples_to_settle} samples would settle it.`,
    ),
  );
}

function deviceCard(device) {
  const fallback = ({ name, op, reason }) => html("li", {}, `${name} (${op}): ${reason}`);
  const share = device.fallbacks.length ? Math.min(1 - device.fallback_share, 0.99) : 1;
  return html(
    "div",
    { class: `card ${device.fallbacks.length ? "noisy" : "good"}` },
    html("h3", {}, device.ran ? "By the device's own software" : "By the target's rules"),
    html("div", { class: "figure" }, `${percent(share)} on ${device.name}`),
    quiet([counted(device.partitions, "partition"), ...device.notes].join("; ")),
    device.fallbacks.length > 0 &&
      html("details", {}, html("summary", {}, counted(device.fallbacks.length, "fallback")), html("ul", {}, device.fallbacks.map(fallback))),
  );
}

function drawnBox({ corners, colour, text }, { width, height }) {
  const [left, top, right, bottom] = corners.map((value, index) => value * (index % 2 ? height : width));
  return [
    svg("rect", { class: "box", x: left, y: top, width: Math.max(right - left, 0), height: Math.max(bottom - top, 0), stroke: colour }),
    svg("text", { class: "box", x: left + 2, y: Math.max(top - 3, 11) }, text),
  ];
}

function answer(title, view, picture) {
  const layer = (href) => svg("image", { href, width: picture.width, height: picture.height, preserveAspectRatio: "none" });
  const drawing = picture && [layer(picture.data), view.mask && layer(view.mask), view.boxes.map((box) => drawnBox(box, picture))];
  return html(
    "figure",
    {},
    drawing && svg("svg", { viewBox: `0 0 ${picture.width} ${picture.height}`, role: "img", "aria-label": title }, drawing),
    html("figcaption", {}, html("b", {}, title), view.lines.map((line) => html("div", {}, line))),
  );
}

function drawGallery(samples) {
  if (!samples.length) return document.getElementById("samples").remove();
  const card = ({ name, picture, source, file }) =>
    html("div", { class: "card" }, html("h3", {}, name), html("div", { class: "pair" }, answer("Source", source, picture), answer("File", file, picture)));
  addTo("samples", html("div", { class: "gallery" }, samples.map(card)));
}

function drawFixes({ fixes, task, outputs }) {
  if (!fixes.length) return document.getElementById("fixes").remove();
  const now = lowest(outputs.map((output) => output.sqnr_db ?? Infinity));
  const card = (fix) => {
    const gains = [
      task && fix.drop !== null && `a loss of ${points(task.drop)} points becomes ${points(fix.drop)}`,
      `${decibels(now)} becomes ${decibels(fix.sqnr_db)}`,
    ];
    return html(
      "div",
      { class: `card ${fix.cures ? "good" : "noisy"}` },
      html("h3", {}, fix.summary, fix.cures ? "" : ": better, but still poor"),
      html("p", {}, `Gain: ${gains.filter(Boolean).join("; ")}. Cost: ${change(fix.growth)} in size and, by estimate, ${change(fix.slowdown)} in time.`),
      command(fix.command),
    );
  };
  addTo("fixes", fixes.map(card));
}
