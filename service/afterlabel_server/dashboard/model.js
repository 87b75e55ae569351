// What the pages of one model share: its name, the tabs, and one cheap poll.

import { listModels, modelNamed, pageOf } from "./api.js";
import { badge, empty, fill, h, muted, text } from "./dom.js";
import { historyTab } from "./history.js";
import { alerts } from "./models.js";
import { overviewTab } from "./overview.js";
import { poll } from "./poll.js";
import { reviewTab } from "./review.js";
import { teachTab } from "./teach.js";

// A tab gives its `element`, and an `update(listed, moved)` that each poll calls.
const TABS = [
  { path: "", title: "Overview", needs: ["read"], make: overviewTab },
  { path: "teach", title: "Teach", needs: ["read", "predict", "feedback"], make: teachTab },
  { path: "review", title: "Review", needs: ["feedback"], make: reviewTab },
  { path: "history", title: "History", needs: ["read"], make: historyTab },
];

export function modelView(context, name, path) {
  const { signal, may } = context;
  const allowed = TABS.filter((tab) => may(...tab.needs));
  const chosen = allowed.find((tab) => tab.path === path);
  const [status, body] = [h("div.row"), h("div.stack", muted("Loading…"))];
  const back = h("a", { href: "#/" }, "See the models");
  let tab, seen;
  document.title = `${name} · afterlabel`;

  async function refresh() {
    const listed = may("read") ? (await listModels({ prefix: name, limit: 1 })).models[0] : null;
    if (signal.aborted) return;
    if (may("read") && listed?.name !== name) {
      seen = null;
      fill(status);
      return fill(body, empty("There is no such model", muted("It was deleted, or this key does not see it."), back));
    }
    if (listed) fill(status, badge(listed.learner), alerts(listed));
    const stamp = `${listed?.version} ${listed?.labelled} ${listed?.rebuilding}`;
    tab ??= await chosen.make({ ...context, model: modelNamed(name) });
    await tab.update(listed, stamp !== seen);
    seen = stamp;
    if (tab.element.isConnected) return;
    fill(body, tab.element);
    body.querySelector("[data-focus]")?.focus({ preventScroll: true });
  }

  if (chosen) poll(signal, refresh);
  else fill(body, empty("This page is not open to this key", back));
  const links = allowed.map((each) =>
    h("a", { href: pageOf(name, each.path), "aria-current": each === chosen && "page" }, each.title),
  );
  return [
    h("div.row", h("h1", h("a.muted", { href: "#/" }, "Models"), h("span.muted", " / "), text(name)), status),
    h("nav.tabs", { "aria-label": "Views" }, links),
    body,
  ];
}
