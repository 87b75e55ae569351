// Finds out what the key may do, and shows the view that the address names.

import { call, key } from "./api.js";
import { createView } from "./create.js";
import { empty, fill, h } from "./dom.js";
import { keyView, sessionControls } from "./key.js";
import { modelView } from "./model.js";
import { modelsView } from "./models.js";
import { dismiss } from "./notice.js";
import { poll } from "./poll.js";

const main = document.querySelector("main");
let current;

function place() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return ["unknown"];
  }
}

function viewFor(context) {
  const [section, name, tab] = place();
  if (!context.rights.permissions.length) return keyView();
  if (!section) return modelsView(context);
  if (section === "new" && context.rights.admin) return createView(name === "photos");
  if (section === "models" && name) return modelView(context, name, tab ?? "");
  return empty("There is no such page", h("a", { href: "#/" }, "See the models"));
}

function show() {
  current?.abort();
  const { signal } = (current = new AbortController());
  const shown = new AbortController();
  dismiss();
  fill(main);
  document.title = "afterlabel";
  // Polled, so that a page opened during an outage comes up by itself.
  poll(AbortSignal.any([signal, shown.signal]), async () => {
    const rights = await call("GET", "v1/access");
    const may = (...needed) => needed.every((permission) => rights.permissions.includes(permission));
    if (signal.aborted) return;
    const view = await viewFor({ signal, rights, may });
    if (signal.aborted) return;
    shown.abort();
    if (!rights.key_required) key.forget();
    fill(document.getElementById("session"), sessionControls(rights));
    fill(main, view);
    (main.querySelector("[data-focus]") ?? main).focus({ preventScroll: true });
  });
}

addEventListener("hashchange", show);
addEventListener("keychange", show);
show();
