// The list of models, a page at a time.

import { listModels, modelNamed, pageOf } from "./api.js";
import { badge, bar, empty, field, fill, h, muted, table, text } from "./dom.js";
import { count, percent, plural, time } from "./format.js";
import { complain } from "./notice.js";
import { poll } from "./poll.js";
import { snippet } from "./snippet.js";

const PAGE = 25;

export function alerts(model) {
  return [
    model.latest_drift && badge(`drift ${time(model.latest_drift.at)}`, "warn"),
    model.horizons.evicted_early > 0 && badge(`${count(model.horizons.evicted_early)} evicted early`, "warn"),
    model.skipped_updates > 0 && badge(plural(model.skipped_updates, "skipped update"), "warn"),
    model.rebuilding && badge("rebuilding"),
  ];
}

function row(model) {
  const accuracy = model.recent_accuracy;
  const gauge = accuracy !== null && h("span.gauge", { style: { "--mark": model.baseline_accuracy } }, bar(accuracy));
  return [
    h("a.name", { href: pageOf(model.name) }, text(model.name)),
    model.learner,
    count(model.labelled),
    h("span.meter", gauge || h("span"), percent(accuracy)),
    percent(model.baseline_accuracy),
    count(model.pending),
    alerts(model),
  ];
}

function beginning(rights) {
  if (!rights.admin)
    return empty("No models yet", muted("This key sees no model, and making one needs the admin key."));
  return [
    empty(
      "No models yet",
      muted(
        "A model answers at once, and learns whenever a label arrives. Show it a few photos of two things, and watch.",
      ),
      h("a.button.primary", { href: "#/new/photos" }, "Teach a model with photos"),
    ),
    snippet("Or begin from code", modelNamed("pets"), rights),
  ];
}

/** A key that may label but not read cannot list the models. */
function byName({ may, rights }) {
  if (!may("feedback"))
    return empty("This key can only predict", muted("The dashboard needs one that may read or give feedback."));
  const input = h("input", { required: true, value: rights.prefix, "data-focus": true });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = pageOf(input.value, "review");
  };
  return h(
    "form.card.stack.slim",
    { onsubmit },
    h("h1", "Review a model"),
    field("Model", input),
    h("button.primary", "Review"),
  );
}

export function modelsView(context) {
  const { signal, rights, may } = context;
  if (!may("read")) return byName(context);
  let cursors = [""];
  let latest = 0;
  let shown, next;

  async function refresh() {
    const asked = ++latest;
    const { models, cursor } = await listModels({ prefix: search.value, cursor: cursors.at(-1), limit: PAGE });
    if (asked !== latest) return;
    next = cursor;
    back.disabled = cursors.length === 1;
    forward.disabled = !next;
    pager.hidden = back.disabled && forward.disabled;
    fill(number, `Page ${cursors.length}`);
    const none = !models.length && !search.value && back.disabled;
    search.hidden = none;
    const rows = models.map(row);
    const headings = ["Model", "Learner", "#Labels", "#Recent accuracy", "#Baseline", "#Pending", "Alerts"];
    const fresh = h(
      "div.stack",
      none
        ? beginning(rights)
        : h("div.card.stacking", rows.length ? table(headings, rows) : muted("No model's name starts with that.")),
    );
    if (fresh.textContent === shown) return;
    shown = fresh.textContent;
    const focused = list.contains(document.activeElement) && document.activeElement.href;
    fill(list, fresh);
    [...list.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  }

  const turn = (to) => {
    cursors = to;
    next = null;
    refresh().catch(complain);
  };
  const search = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Name starts with…",
    "aria-label": "Search models",
    oninput: () => turn([""]),
  });
  const back = h("button", { onclick: () => cursors.length > 1 && turn(cursors.slice(0, -1)) }, "Previous");
  const forward = h("button", { onclick: () => next && turn([...cursors, next]) }, "Next");
  const [list, number] = [h("div"), h("span.muted")];
  const pager = h("nav.row.end", { "aria-label": "Pages", hidden: true }, number, back, forward);
  poll(signal, refresh);
  const create = rights.admin && h("a.button", { href: "#/new" }, "New model");
  return [h("div.row.spread", h("h1", "Models"), h("div.row", search, create)), list, pager];
}
