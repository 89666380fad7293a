// One user's ratings, trust and list, and a preview of the list if they trusted someone more.

import { ask, latestOnly } from "./api.js";
import { badge, byId, code, empty, fill, html, isolated, joined, muted } from "./dom.js";
import { counted, day, precise, whole } from "./format.js";

const NAMES_SHOWN = 3;
const SOURCES = {
  personal: "From their ratings and the people they trust.",
  trust: "They like nothing yet, so this comes from the people they trust.",
  popular: "Nothing is known of their taste, so this is what is popular.",
};

// The address holds the view, so that it can be shared, and the back button works.
const view = () => new URLSearchParams(location.hash.slice(1));
const address = (parameters) => `#${new URLSearchParams(parameters)}`;
const userLink = (user) => html("a", { href: address({ user }) }, isolated(user));

let exampleUser = null;
let shownUser = null;

const findUsers = latestOnly((prefix) => ask("users", { prefix }));
const askAbout = latestOnly(async () => {
  const user = view().get("user") || (exampleUser ??= await ask("example"));
  const trusting = view().get("trusting");
  return user ? ask("user", { user_id: user, ...(trusting && { also_trusting: trusting }) }) : {};
});

export function listen(attempt) {
  const go = (parameters) => {
    if (location.hash === address(parameters)) attempt(explore);
    else location.hash = address(parameters);
  };
  const submits = (form, parameters) =>
    byId(form).addEventListener("submit", (event) => {
      event.preventDefault();
      go(parameters(event.target.user.value));
      event.target.reset();
    });
  submits("pick", (user) => ({ user }));
  submits("preview", (trusting) => ({ user: shownUser, trusting }));
  for (const input of document.querySelectorAll("input[list]")) {
    for (const event of ["focus", "input"]) input.addEventListener(event, () => complete(input.value));
  }
  addEventListener("hashchange", () => attempt(explore));
}

async function complete(prefix) {
  const users = await findUsers(prefix).catch(() => null); // typing works without suggestions
  if (users) fill("users", users.map((value) => html("option", { value })));
}

export async function explore() {
  const person = await askAbout();
  if (!person) return;
  shownUser = person.user_id ?? null;
  byId("explored").hidden = !shownUser;
  if (!shownUser) return fill("person", empty("There are no users yet. Load some with ", code("kithrec import"), "."));
  const focused = document.activeElement;
  fill("person", summary(person));
  fill("effect", person.preview ? effect(person) : muted(SOURCES[person.page.source]));
  fill("list", list(person));
  fill("trusts", trusts(person));
  fill("suggestions", suggestions(person));
  fill("ratings", ratings(person));
  if (!focused.isConnected) byId("person").focus({ preventScroll: true }); // keep a keyboard user's place
}

function summary({ user_id, counts, settings }) {
  const known = counts.ratings || counts.trusts || counts.trusted_by;
  const totals = `${counted(counts.ratings, "rating")} · trusts ${whole(counts.trusts)} · trusted by ${whole(counts.trusted_by)}`;
  return [
    html("strong", {}, isolated(user_id)),
    settings.map((setting) => badge(setting, "warn")),
    muted(known ? totals : "No ratings or trust edges are stored for this user."),
  ];
}

const title = (item, titles) => html("bdi", { title: item }, titles.get(item) || item);

function some(nodes) {
  const more = nodes.length - NAMES_SHOWN;
  return [joined(nodes.slice(0, NAMES_SHOWN)), more > 0 && ` and ${whole(more)} more`];
}

function reason({ kind, user_ids = [], item_ids = [] }, titles) {
  const words = {
    trusted: ["Liked by ", some(user_ids.map(userLink))],
    similar: ["Similar to ", some(item_ids.map((item) => html("cite", {}, title(item, titles))))],
    trending: "Trending",
    popular: "Popular",
  };
  return html("span", { class: `reason ${kind}` }, words[kind] ?? kind);
}

const placeIn = (page, item) => page.items.findIndex((other) => other.item_id === item.item_id);

function movement(before, now) {
  if (before < 0) return badge("new", "accent");
  return before !== now && badge(before > now ? `up ${before - now}` : `down ${now - before}`, before > now ? "good" : "");
}

function list({ page, preview, titles: pairs }) {
  const titles = new Map(pairs);
  const row = (item, place) =>
    html(
      "li",
      {},
      html("div", {}, html("b", {}, title(item.item_id, titles)), preview && movement(placeIn(page, item), place)),
      html("div", { class: "reasons" }, (item.reasons ?? []).map((one) => reason(one, titles))),
    );
  const { items } = preview ?? page;
  return items.length ? html("ol", { class: "list" }, items.map(row)) : empty("No item is left to recommend.");
}

function effect({ user_id, also_trusting, trusts_already, page, preview }) {
  const fresh = preview.items.filter((item) => placeIn(page, item) < 0).length;
  const moved = preview.items.filter((item, place) => placeIn(page, item) !== place).length - fresh;
  const change = fresh || moved ? `${counted(fresh, "new item")}, ${whole(moved)} moved` : "these items keep their places";
  return html(
    "p",
    { class: "preview" },
    trusts_already
      ? ["They already trust ", userLink(also_trusting), ". "]
      : ["If they trusted ", userLink(also_trusting), `: ${change}. Nothing is stored. `],
    html("a", { href: address({ user: user_id }) }, "End the preview"),
  );
}

const leftOut = (shown, total) => total > shown && muted(`The newest ${whole(shown)} of ${whole(total)}`);

function trusts({ trusts, counts }) {
  if (!trusts.length) return muted("Nobody yet.");
  return [html("ul", { class: "chips" }, trusts.map((user) => html("li", {}, userLink(user)))), leftOut(trusts.length, counts.trusts)];
}

function suggestions({ user_id, also_trusting, suggestions }) {
  const chip = (trusting) =>
    html("li", {}, html("a", { href: address({ user: user_id, trusting }), "aria-current": trusting === also_trusting }, isolated(trusting)));
  return suggestions.length > 0 && html("ul", { class: "chips suggested" }, suggestions.map(chip));
}

function ratings({ ratings, counts, titles: pairs }) {
  if (!ratings.length) return muted("None yet.");
  const titles = new Map(pairs);
  const row = ({ item_id, rating, timestamp, liked }) =>
    html(
      "li",
      {},
      rating === 0 ? badge("seen") : badge(rating === null ? "like" : precise(rating), liked ? "good" : "bad"),
      title(item_id, titles),
      timestamp !== null && html("span", { class: "muted" }, day(timestamp * 1e3)),
    );
  return [
    html("ol", { class: "ratings scrolls", tabindex: 0, "aria-label": "Ratings, newest first" }, ratings.map(row)),
    leftOut(ratings.length, counts.ratings),
  ];
}
