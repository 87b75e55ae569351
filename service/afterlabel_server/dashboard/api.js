// Calls to the public API, with the key of this tab.

const STORED = "afterlabel-key";
const outage = document.getElementById("outage");

export const key = {
  get: () => sessionStorage.getItem(STORED),
  set: (secret) => sessionStorage.setItem(STORED, secret),
  forget: () => sessionStorage.removeItem(STORED),
};

export class Unreachable extends Error {}

function unreachable(cause) {
  outage.textContent = `${cause} What you see may be out of date. Trying again…`;
  outage.hidden = false;
  return new Unreachable(cause);
}

/** An id or a label may be an integer that a float would round. The service takes its digits as text too. */
function parse(json) {
  if (!/[:,[]-?\d{16,}[,\]}]/.test(json)) return JSON.parse(json);
  return JSON.parse(json, (_, value, context) => (/^-?\d{16,}$/.test(context?.source) ? context.source : value));
}

export async function call(method, path, body) {
  let response, content;
  try {
    response = await fetch(path, {
      method,
      headers: key.get() ? { authorization: `Bearer ${key.get()}` } : {},
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(method === "GET" ? 20_000 : 300_000),
    });
    content = await response.text();
  } catch {
    throw unreachable("The service is unreachable.");
  }
  const type = response.headers.get("content-type") ?? "";
  const problem = type.includes("problem+json") ? parse(content) : null;
  if (problem?.code === "store_unavailable") throw unreachable("The service cannot reach its store.");
  if (!problem && response.status > 500) throw unreachable("The service is unreachable.");
  outage.hidden = true;
  if (problem?.code === "unauthorized") dispatchEvent(new Event("keychange"));
  if (!response.ok) throw new Error(problem?.detail ?? `The service answered ${response.status}.`);
  if (type.includes("ndjson")) return content.split("\n").filter(Boolean).map(parse);
  return content ? parse(content) : null;
}

export const listModels = (query) => call("GET", `v1/models?${new URLSearchParams(query)}`);
export const pageOf = (name, tab = "") => `#/models/${encodeURIComponent(name)}/${tab}`;

export function modelNamed(name) {
  const path = `v1/models/${encodeURIComponent(name)}`;
  const verb = (method) => (route, body) => call(method, route ? `${path}/${route}` : path, body);
  return { name, path, get: verb("GET"), post: verb("POST"), put: verb("PUT"), delete: verb("DELETE") };
}
