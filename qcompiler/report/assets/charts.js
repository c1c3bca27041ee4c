// The plot of SQNR along the graph, and histograms.

const HIGHEST_PLOTTED_DB = 60; // above this nothing is being lost, and the rest of the plot would be flattened
const LOWEST_PLOTTED_DB = -20;

const linear = (low, high, start, end) => (value) => start + ((value - low) / (high - low || 1)) * (end - start);
const label = (x, y, anchor, text, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

function decibelAxis(values, top, bottom) {
  const clamp = (value) => Math.max(LOWEST_PLOTTED_DB, Math.min(HIGHEST_PLOTTED_DB, value));
  const low = Math.min(0, 10 * Math.floor(clamp(lowest(values)) / 10));
  const high = Math.max(10, 10 * Math.ceil(clamp(highest(values)) / 10));
  const ticks = Array.from({ length: (high - low) / 10 + 1 }, (_, step) => low + 10 * step);
  return { ticks, y: (value) => linear(low, high, bottom, top)(clamp(value)) };
}

// `ranks` maps the position of each worst node to its rank.
function sqnrPlot(nodes, ranks, onpick) {
  const [width, height, left, right, top, bottom] = [1100, 300, 64, 1085, 24, 272];
  const x = linear(0, nodes.length - 1, left + 10, right);
  const scored = nodes.filter((node) => node.sqnr_db !== null);
  const { ticks, y } = decibelAxis(scored.map((node) => node.sqnr_db), top, bottom);
  const place = (node) => ({ cx: x(node.position), cy: y(node.sqnr_db) });
  const gridLine = (tick) => [
    svg("line", { class: "rule", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
    label(left - 8, y(tick) + 4, "end", `${tick === HIGHEST_PLOTTED_DB ? "≥" : ""}${tick} dB`),
  ];
  const point = (node) =>
    svg(
      "circle",
      { class: `point ${node.precision}`, ...place(node), r: nodes.length > 250 ? 2.5 : 4, onclick: () => onpick(node) },
      svg("title", {}, `${node.name} (${node.op}): ${decibels(node.sqnr_db)}`),
    );
  const mark = (node) => [
    svg("circle", { class: "ring", ...place(node), r: 7 }),
    label(x(node.position), y(node.sqnr_db) - 11, "middle", ranks.get(node.position), "rank"),
  ];
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "SQNR of each node, in the graph's order" },
    ticks.map(gridLine),
    label(left, height - 8, "start", "inputs"),
    label(right, height - 8, "end", "outputs"),
    svg("polyline", { class: "path", points: scored.map((node) => `${x(node.position)},${y(node.sqnr_db)}`).join(" ") }),
    scored.map(point),
    scored.filter((node) => ranks.has(node.position)).map(mark),
  );
}

// The tensor's float values, with counts on a log scale, over the range that its integers cover.
function histogram(tensor) {
  if (!tensor.histogram) return null;
  const { low, high, counts } = tensor.histogram;
  const [first, last] = tensor.range ?? [low, high];
  const [start, end] = [Math.min(low, first), Math.max(high, last)];
  const [width, height, top, bottom] = [352, 112, 20, 94];
  const x = linear(start, end, 2, width - 2);
  const y = linear(0, Math.log1p(highest(counts)), bottom, top + 4);
  const edge = linear(0, counts.length, low, high);
  const bar = (count, bin) => {
    const middle = edge(bin + 0.5);
    const clipped = tensor.range && (middle < first - tensor.scale || middle > last + tensor.scale);
    return svg("rect", {
      class: clipped ? "bar clipped" : "bar",
      x: x(edge(bin)),
      y: y(Math.log1p(count)),
      width: Math.max(1, x(edge(bin + 1)) - x(edge(bin)) - 0.5),
      height: bottom - y(Math.log1p(count)),
    });
  };
  const caption = tensor.range ? `${tensor.dtype} covers ${rounded(first, 3)} to ${rounded(last, 3)}` : tensor.dtype;
  return svg(
    "svg",
    { class: "histogram", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `Values of ${tensor.name}` },
    tensor.range && svg("rect", { class: "covered", x: x(first), y: top, width: x(last) - x(first), height: bottom - top }),
    counts.map(bar),
    label(width / 2, 13, "middle", caption),
    label(2, height - 4, "start", rounded(start, 3)),
    label(width - 2, height - 4, "end", rounded(end, 3)),
  );
}
