// Ask for the key where the service wants one, then keep the panels fresh.

import { Refused, ask, forgetKey, hasKey, keepKey } from "./api.js";
import { showCommunity } from "./community.js";
import { byId, fill, notice } from "./dom.js";
import { explore, listen } from "./explorer.js";
import { showModels } from "./models.js";

const REFRESH_MILLISECONDS = 15e3;

const problems = new Map(); // each task's latest failure, until it next succeeds

function showSignIn(shown) {
  byId("sign-in").hidden = !shown;
  byId("panels").hidden = shown;
  byId("sign-out").hidden = shown || !hasKey();
  if (shown) byId("key").focus();
}

async function attempt(task) {
  try {
    await task();
    problems.delete(task);
    showSignIn(false);
  } catch (error) {
    if (error instanceof Refused) {
      if (hasKey()) fill("refusal", error.message);
      forgetKey();
      problems.clear();
      showSignIn(true);
    } else problems.set(task, error.message);
  }
  fill("problems", [...new Set(problems.values())].map((message) => notice(message)));
}

const models = async () => showModels(await ask("models"));
const community = async () => showCommunity(await ask("community"));

async function refresh() {
  await attempt(models);
  if (!byId("sign-in").hidden) return;
  attempt(community);
  attempt(explore);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepKey(byId("key").value.trim());
  event.target.reset();
  fill("refusal");
  refresh();
});
byId("sign-out").addEventListener("click", () => {
  forgetKey();
  location.replace(location.pathname);
});
listen(attempt);
refresh();
setInterval(() => !document.hidden && byId("sign-in").hidden && refresh(), REFRESH_MILLISECONDS);
