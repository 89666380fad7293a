// Small charts. The drawing stretches to its box, and the labels are HTML, so they stay legible at any width.

import { html, svg } from "./dom.js";

// Each point is {label, value, run}. The line breaks where `run` changes, and a null value leaves a gap.
export function chart({ name, points, format, bars = false, fromZero = bars, tone = "", resting = points.at(-1) }) {
  const known = points.filter((point) => point.value !== null);
  const values = known.map((point) => point.value);
  const [low, high] = [fromZero ? 0 : Math.min(...values), Math.max(...values)];
  const step = 100 / points.length;
  const x = (place) => (place + 0.5) * step;
  const y = (value) => (high > low ? (100 * (high - value)) / (high - low) : fromZero ? 100 : 50);

  const bar = ({ value }, place) => `M${x(place) - 0.38 * step},100V${y(value)}h${0.76 * step}V100z`;
  const continues = (place) => known.includes(points[place - 1]) && points[place - 1].run === points[place].run;
  const stroke = ({ value }, place) => (value === null ? "" : `${continues(place) ? "L" : "M"}${x(place)},${y(value)}h0`);

  const cursor = svg("path", { class: "cursor" });
  const readout = html("span", { class: "muted" });
  const read = (point) => readout.replaceChildren(html("b", {}, format(point.value)), ` ${point.label}`);
  read(resting);

  const drawing = svg(
    "svg",
    {
      viewBox: "0 0 100 100",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${name}: from ${format(values[0])} ${known[0].label} to ${format(values.at(-1))} ${known.at(-1).label}`,
      onpointermove(event) {
        const box = drawing.getBoundingClientRect();
        const place = Math.floor((points.length * (event.clientX - box.left)) / box.width);
        if (!known.includes(points[place])) return;
        cursor.setAttribute("d", `M${x(place)},0V100`);
        read(points[place]);
      },
      onpointerleave() {
        cursor.removeAttribute("d");
        read(resting);
      },
    },
    svg("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }),
    svg("path", { class: bars ? "bars" : "line", d: points.map(bars ? bar : stroke).join("") }),
    cursor,
  );
  return html(
    "figure",
    { class: `chart ${tone}` },
    html("figcaption", {}, html("span", {}, name), readout),
    axis("y", format(high), format(low)),
    drawing,
  );
}

export const axis = (direction, ...labels) =>
  html("div", { class: `axis ${direction}`, "aria-hidden": "true" }, labels.map((label) => html("span", {}, label)));

// Each row is {name, value, tone}.
export function ranking(rows, format) {
  const best = Math.max(...rows.map((row) => row.value)) || 1;
  const row = ({ name, value, tone }) =>
    html(
      "li",
      { class: tone },
      html("span", {}, name),
      html("b", {}, format(value)),
      html("i", { style: { width: `${(100 * value) / best}%` } }),
    );
  return html("ol", { class: "ranking" }, rows.toSorted((a, b) => b.value - a.value).map(row));
}
