// The page's sections, drawn from the JSON report.

const report = JSON.parse(document.getElementById("report").textContent);
const nodes = report.nodes.map((node, position) => ({ ...node, position }));
const LISTED = 8;

function drawHeader() {
  const { options, size_bytes: size } = report;
  const sizeText = size >= 1e6 ? `${(size / 1e6).toFixed(2)} MB` : `${(size / 1e3).toFixed(1)} kB`;
  const precisions = Object.entries(report.precisions).map(([name, count]) => counted(count, `${name} op`));
  const title = options.output?.split(/[\\/]/).pop() ?? "Compiled model";
  document.title = `${title}: qcompile report`;
  addTo("title", title);
  addTo("facts", [options.target, `-O${options.opt_level}`, sizeText, ...precisions, `qcompiler ${report.version}`].join(" · "));
}

function outputCard(output) {
  const part = ({ tensors, sqnr_db, name }) =>
    html("li", {}, name && `${name}: `, `${decibels(sqnr_db)} from ${tensors[0]}${tensors.length > 1 ? ` and ${tensors.length - 1} more` : ""}`);
  return html(
    "div",
    { class: `card ${output.state ?? ""}` },
    html("h3", {}, output.name),
    html("div", { class: "figure" }, output.state ? `${decibels(output.sqnr_db)}, ${output.state}` : "not scored"),
    !report.task && output.top1_agreement !== null && html("p", {}, `Top-1 agreement: ${percent(output.top1_agreement)}`),
    output.scored_before_selection && quiet("Scored before its rows are selected."),
    output.parts.length > 1 && [quiet("The worst of its parts:"), html("ul", {}, output.parts.map(part))],
  );
}

function origins() {
  const { versions, platform, ...hashes } = report.provenance;
  const known = Object.entries({ file: report.file.sha256, ...hashes }).filter(([, hash]) => hash);
  const libraries = Object.entries(versions).map((pair) => pair.join(" "));
  return [...known.map(([name, hash]) => `SHA-256 of ${name}: ${hash}`), `made on ${platform} with ${libraries.join(", ")}`];
}

function drawVerdict() {
  const selected = report.selectors.map((s) => `${s.flag} ${s.selector} selects ${counted(s.count, "source node")}`);
  addTo(
    "verdict",
    html("div", { class: "cards" }, report.task && taskCard(report.task), report.device && deviceCard(report.device)),
    report.file.refusal && html("div", { class: "card ruined" }, html("b", {}, "This file was not written: "), report.file.refusal),
    html("div", { class: "cards" }, report.outputs.map(outputCard)),
    report.warnings.filter((warning) => !report.file.refusal?.includes(warning)).map((warning) => html("div", { class: "card noisy" }, html("b", {}, "Warning: "), warning)),
    html("ul", { class: "quiet" }, [`checked: ${report.basis}`, ...selected, ...report.notes, ...origins()].map((line) => html("li", {}, line))),
  );
}

function drawPlot() {
  const precisions = new Set(nodes.filter((node) => node.sqnr_db !== null).map((node) => node.precision));
  if (!precisions.size) return addTo("along", html("p", {}, "No node could be scored on these samples."));
  const ranks = new Map(report.worst_nodes.map((suspect, index) => [suspect.node, index + 1]));
  const legend = [...precisions].map((name) => html("span", { class: `precision ${name}` }, `● ${name}`));
  addTo(
    "along",
    report.synthetic && html("div", { class: "card noisy" }, "These figures come from synthetic inputs. Add --calib before acting on them."),
    sqnrPlot(nodes, ranks, showDetail),
    html("div", { class: "legend" }, legend),
  );
}

function suspectCard(suspect, index) {
  const node = nodes[suspect.node];
  const harm = [
    suspect.noise_share !== null && `causes about ${percent(suspect.noise_share)} of the outputs' noise`,
    suspect.drop_db > 0 && `SQNR falls by ${decibels(suspect.drop_db)} to ${decibels(node.sqnr_db)}`,
  ];
  const text = html(
    "div",
    {},
    html("h3", {}, `${index + 1}. `, nodeLink(node)),
    html("p", {}, precisionTag(node.precision), ` ${node.op}: ${harm.filter(Boolean).join("; ")}`),
    suspect.flags.length ? quiet("Raised by ", html("code", {}, suspect.flags.join(" "))) : quiet("No flag raises it further on this target."),
  );
  return html("div", { class: "card suspect" }, text, histogram(node.outputs[0]));
}

function drawWorst() {
  const worst = report.worst_nodes;
  if (!worst.length) return addTo("worst", html("p", {}, "No quantized node loses a measurable amount."));
  addTo(
    "worst",
    quiet(
      "Each node is raised with its neighbours, since a tensor stays rounded while any node beside it takes integers. ",
      "One node seldom cures a file: --max-drop POINTS or --min-sqnr DB lets the compiler choose. ",
      "Histograms count float values on a log scale: the band is the chosen range, and red bars are clipped.",
    ),
    worst.map(suspectCard),
  );
}

function islandCard(island) {
  const members = island.nodes.map((position) => nodes[position]);
  const links = members.slice(0, LISTED).map((node, index) => [index ? ", " : "", nodeLink(node)]);
  return html(
    "div",
    { class: "card float" },
    html("h3", {}, `${counted(members.length, "node")}: ${[...new Set(members.map((node) => node.op))].join(", ")}`),
    html("ul", {}, Object.entries(island.reasons).map(([reason, count]) => html("li", {}, `${reason} (${count})`))),
    quiet(links, members.length > LISTED && ` and ${members.length - LISTED} more`),
  );
}

function drawIslands() {
  const cards = report.float_islands.map(islandCard);
  const rest = cards.slice(LISTED);
  addTo(
    "islands",
    cards.length ? cards.slice(0, LISTED) : html("p", {}, "No float region lies among integer ones."),
    rest.length > 0 && html("details", {}, html("summary", {}, counted(rest.length, "more island")), rest),
  );
}

drawHeader();
drawVerdict();
drawFixes(report);
drawGallery(report.gallery);
drawPlot();
drawWorst();
drawIslands();
addTo("nodes", nodeTable(nodes));
