// The community's counts and growth.

import { axis, chart } from "./charts.js";
import { empty, fill, html } from "./dom.js";
import { compact, counted, day, precise, whole } from "./format.js";

export function showCommunity({ counts, growth }) {
  fill("counts", tiles(counts, growth));
  fill("growth", growth.periods.length ? charts(growth) : empty(counts.ratings ? "The ratings have no dates." : "No ratings yet."));
}

const periodName = (days) => ({ 1: "day", 7: "week", 365: "year" })[days] ?? `${days} days`;

function tiles(counts, { periods, period_days }) {
  const notes = (parts) =>
    Object.entries(parts).filter(([, count]) => count).map(([name, count]) => `${whole(count)} ${name}`);
  const [before, last] = [periods.at(-2), periods.at(-1)];
  const lately = (count) => `+${whole(count)} in the latest ${periodName(period_days)}`;
  const tile = (name, count, ...details) =>
    html(
      "div",
      { class: "card" },
      html("dt", {}, name),
      html("dd", { class: "count" }, whole(count)),
      html("dd", { class: "muted" }, details.flat().filter(Boolean).join(" · ")),
    );
  return [
    tile(
      "Users",
      counts.users,
      before && lately(last.raters - before.raters),
      notes({ private: counts.private_users, ignored: counts.ignored_users, erased: counts.erased_users }),
    ),
    tile("Items", counts.items, counts.items && `${precise(counts.ratings / counts.items)} ratings an item`, notes({ hidden: counts.hidden_items })),
    tile("Ratings", counts.ratings, before && lately(last.ratings)),
    tile("Trust edges", counts.trust_edges, counts.users && `${precise(counts.trust_edges / counts.users)} a user`, counts.blocks && counted(counts.blocks, "block")),
  ];
}

function charts({ periods, period_days }) {
  const points = (measure, word) => periods.map((period) => ({ value: period[measure], label: `${word} ${day(period.end)}` }));
  const each = period_days === 1;
  return [
    chart({ name: `Ratings per ${periodName(period_days)}`, points: points("ratings", each ? "on" : "to"), format: compact, bars: true }),
    chart({ name: "Users who have rated", points: points("raters", "by"), format: compact, tone: "second" }),
    axis("x", day(periods[0].end), day(periods.at(-1).end)),
  ];
}
