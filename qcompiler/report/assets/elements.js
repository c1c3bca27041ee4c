// Building the page. Children that are strings become text nodes, so no name from a model is ever parsed as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== false) element.append(child);
  }
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const addTo = (id, ...children) => fill(document.getElementById(id), {}, children);

const quiet = (...children) => html("p", { class: "quiet" }, children);
const link = (text, onclick) => html("button", { class: "link", onclick }, text);
const precisionTag = (precision) => html("span", { class: `precision ${precision}` }, precision);

const decibels = (value) => (value === null ? "" : `${value.toFixed(1)} dB`);
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`;
const rounded = (value, digits = 4) => String(Number(value.toPrecision(digits)));
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const lowest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const highest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);

function command(text) {
  const copy = async (event) => {
    await navigator.clipboard.writeText(text);
    event.target.textContent = "Copied";
  };
  const button = navigator.clipboard ? html("button", { onclick: copy }, "Copy") : null;
  return html("div", { class: "command" }, html("code", {}, text), button);
}
