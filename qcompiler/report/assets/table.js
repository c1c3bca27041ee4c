// The table of all nodes, and the details of one.

const ROWS_AT_ONCE = 500;

const COLUMNS = [
  { title: "#", value: (node) => node.position, kind: "short" },
  { title: "Node", value: (node) => node.name, show: (node) => nodeLink(node) },
  { title: "Op", value: (node) => node.op, kind: "short" },
  { title: "Precision", value: (node) => node.precision, show: (node) => precisionTag(node.precision) },
  { title: "SQNR", value: (node) => node.sqnr_db, show: (node) => decibels(node.sqnr_db), kind: "short" },
  { title: "Scale", value: (node) => node.outputs[0].scale, show: (node) => numbers(node.outputs[0].scale), kind: "short" },
  { title: "Zero point", value: (node) => node.outputs[0].zero_point, kind: "short" },
  { title: "Reason", value: (node) => node.reason },
];

const nodeLink = (node) => link(node.name, () => showDetail(node));

// A scale or a zero point: one number, or one for each channel.
function numbers(value, digits = 4) {
  if (!Array.isArray(value)) return value === null ? "" : rounded(value, digits);
  const [low, high] = [lowest(value), highest(value)];
  if (low === high) return rounded(low, digits);
  const span = `${rounded(low)} to ${rounded(high)}, ${value.length} channels`;
  return html("details", {}, html("summary", {}, span), value.map((each) => rounded(each, digits)).join(", "));
}

function showDetail(node) {
  const row = (role) => (tensor) => {
    const shape = tensor.shape ? tensor.shape.map((size) => size ?? "?").join("×") : "?";
    const cells = [role, tensor.name, tensor.dtype, shape, numbers(tensor.scale, 8), numbers(tensor.zero_point, 8)];
    return html("tr", {}, cells.map((cell, column) => html("td", { class: [1, 4].includes(column) ? "" : "short" }, cell)));
  };
  const titles = ["", "Tensor", "Type", "Shape", "Scale", "Zero point"].map((title) => html("th", {}, title));
  const sources = node.sources.map((source) => `${source.name} (${source.op})`).join(", ");
  const dialog = document.getElementById("detail");
  dialog.querySelector("div").replaceChildren(
    html("h3", {}, `${node.name} (${node.op})`),
    html("p", {}, precisionTag(node.precision), ` ${decibels(node.sqnr_db)} · ${node.reason}`),
    quiet(sources ? `From ${sources}` : "Added by the compiler"),
    html("div", {}, node.outputs.map(histogram)),
    html("table", {}, html("tr", {}, titles), node.inputs.map(row("in")), node.outputs.map(row("out"))),
  );
  dialog.showModal();
}

function matches(node, query) {
  const names = [...node.sources, ...node.outputs].map((each) => each.name);
  const text = [node.name, node.op, node.precision, node.reason, ...names].join("\n").toLowerCase();
  return query.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

// Nodes with no value come last in either direction.
const byColumn = (column, direction) => (first, second) => {
  const [a, b] = [column.value(first), column.value(second)];
  return (a === null) - (b === null) || direction * ((a > b) - (a < b));
};

function nodeRow(node) {
  const cell = (column) => html("td", { class: column.kind ?? "" }, (column.show ?? column.value)(node));
  return html("tr", {}, COLUMNS.map(cell));
}

function nodeTable(nodes) {
  const view = { column: COLUMNS[0], direction: 1, limit: ROWS_AT_ONCE };
  const update = (changes) => () => {
    Object.assign(view, { limit: ROWS_AT_ONCE }, changes());
    draw();
  };
  const sortBy = (column) => update(() => ({ column, direction: column === view.column ? -view.direction : 1 }));
  const heads = COLUMNS.map((column) => html("th", {}, link(column.title, sortBy(column))));
  const more = html("button", { onclick: update(() => ({ limit: view.limit + ROWS_AT_ONCE })) }, "Show more");
  const [search, body] = [document.getElementById("search"), html("tbody", {})];

  function draw() {
    const found = nodes.filter((node) => matches(node, search.value)).sort(byColumn(view.column, view.direction));
    body.replaceChildren(...found.slice(0, view.limit).map(nodeRow));
    more.hidden = found.length <= view.limit;
    document.getElementById("shown").textContent = `${found.length} of ${counted(nodes.length, "node")}`;
    const order = view.direction > 0 ? "ascending" : "descending";
    heads.forEach((head, index) => head.setAttribute("aria-sort", COLUMNS[index] === view.column ? order : "none"));
  }

  search.addEventListener("input", update(() => ({})));
  draw();
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body), more);
}
