// Asking the service, with the key that this tab keeps.

const KEY = "kithrec-key";

export class Refused extends Error {}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export async function ask(route, query = {}) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  const response = await fetch(`dashboard/api/${route}?${new URLSearchParams(query)}`, {
    headers,
    cache: "no-store",
    signal: AbortSignal.timeout(60e3),
  }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Refused("That is not this service's key.");
  if (response.status === 403) throw new Refused("That key can only ask for recommendations. Use the full key.");
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The service answered ${response.status}.`);
}

// Of several questions in flight, only the last one's answer counts: the others give null.
export function latestOnly(question) {
  let latest = 0;
  return async (...parameters) => {
    const mine = ++latest;
    const answer = await question(...parameters);
    return mine === latest ? answer : null;
  };
}
