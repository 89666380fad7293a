// Building elements. Strings only ever become text nodes or attribute values, so ids and titles cannot become markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value); // the page's policy forbids the attribute
    else element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// What has not changed is left alone, which keeps the reader's scroll, selection and focus.
export function fill(id, ...children) {
  const filled = build(byId(id).cloneNode(), {}, children);
  if (!filled.isEqualNode(byId(id))) byId(id).replaceChildren(...filled.childNodes);
}

export const muted = (...children) => html("p", { class: "muted" }, children);
export const empty = (...children) => html("p", { class: "empty" }, children);
export const notice = (...children) => html("p", { class: "notice" }, children);
export const code = (text) => html("code", {}, text);
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);

// Users' text is set apart, so that a right-to-left name cannot reorder the sentence around it.
export const isolated = (text) => html("bdi", {}, text);

export const joined = (nodes) => nodes.map((node, place) => [place > 0 && ", ", node]);
