// The latest labels and changes. The rows hold still until asked, so that none moves from under a click.

import { standings } from "./challengers.js";
import { badge, card, fill, h, muted, table, text, thumbnail } from "./dom.js";
import { count, plural, time } from "./format.js";
import { action } from "./notice.js";
import { repairsOf } from "./repairs.js";

const [FIRST_REACH, LONGEST_REACH, PAGE, EVENTS] = [100, 10_000, 20, 30];
const DETAILS = ["name", "label", "to", "into", "labels", "source", "learner", "probability", "copy_of", "what"];

function eventRow({ version, at, by, kind, detail }) {
  const told = DETAILS.filter((name) => detail[name] != null).map((name) =>
    h("span.detail", h("span.muted", `${name} `), text(detail[name])),
  );
  return [
    badge(kind.replaceAll("_", " "), kind === "drift" ? "warn" : "plain"),
    told,
    count(version),
    time(at),
    by && text(by),
  ];
}

export function historyTab({ model, rights, may }) {
  let [reach, listed] = [FIRST_REACH, PAGE];
  let known, rows;
  const repairs = repairsOf(model, () => known, reload);
  const button = (title, work, kind = "button.quiet") => h(kind, { onclick: action(work) }, title);

  function labelRow(row) {
    const controls = [
      may("feedback") && row.id !== null && button("Correct", () => repairs.correct(row)),
      (rights.admin || (may("feedback") && row.id !== null)) && button("Retract", () => repairs.retractRow(row)),
      rights.admin && button("Roll back to here", () => repairs.rollBack(row.version)),
    ];
    const id = row.id !== null && h("span.id", { title: JSON.stringify(row.metadata ?? row.id) }, text(row.id));
    return [
      h(
        "span.row.labelled",
        row.thumbnail && thumbnail(row.thumbnail),
        h("strong", text(row.label)),
        row.corrected && badge("corrected"),
      ),
      row.predicted !== null && h(row.predicted === row.label ? "span" : "span.bad", text(row.predicted)),
      row.source && text(row.source),
      id,
      count(row.version),
      time(row.at),
      controls,
    ];
  }

  const canReach = () => reach < Math.min(known.version, LONGEST_REACH);

  function drawLabels() {
    const focused = labels.contains(document.activeElement);
    const headings = ["Label", "Answered", "Source", "Id", "#Version", "Time", "#"];
    const none = known.version > reach ? `No label of the latest ${count(reach)} versions stands.` : "No labels yet.";
    fill(labels, rows.length ? table(headings, rows.slice(0, listed).map(labelRow)) : muted(none));
    older.hidden = rows.length <= listed && !canReach();
    if (focused) labels.focus({ preventScroll: true });
  }

  async function reload() {
    const routes = ["", "snapshots", "challengers", "events", `history?after=-${reach}&features=false&thumbnails=true`];
    const [info, snapshots, challengers, events, history] = await Promise.all(routes.map((route) => model.get(route)));
    known = { ...info, snapshots };
    rows = history.reverse();
    newer.hidden = true;
    drawLabels();
    const controls = (each) => [
      each.status === "live" && button("Promote", () => repairs.promote(each)),
      button("Remove", () => repairs.dismiss(each)),
    ];
    rivalsCard.hidden = !challengers.length;
    fill(rivals, standings(challengers, rights.admin && controls));
    fill(
      changes,
      events.length
        ? table(["Change", "Details", "#Version", "Time", "By"], events.slice(-EVENTS).reverse().map(eventRow))
        : muted("Repairs, promotions and drift alerts are listed here."),
    );
  }

  async function showOlder() {
    listed = Math.min(listed, rows.length) + PAGE;
    if (rows.length >= listed || !canReach()) return drawLabels();
    reach *= 10;
    await reload();
  }

  const [labels, rivals, changes] = [0, 1, 2].map(() => h("div.stacking", { tabindex: -1 }));
  const [newer, older] = [button("", reload, "button"), button("Show older", showOlder, "button")];
  const rivalsCard = card("Challengers", rivals);
  const steps = {
    "Retract a source": repairs.retractSource,
    "Merge classes": repairs.merge,
    "Roll back": repairs.chooseRollback,
    "Save a snapshot": repairs.snapshot,
    "Add a challenger": repairs.challenge,
  };
  return {
    element: h(
      "div.stack",
      rights.admin &&
        h(
          "div.row",
          Object.entries(steps).map(([title, work]) => button(`${title}…`, work, "button")),
        ),
      rivalsCard,
      h("section.card", h("div.row.spread", h("h2", "Recent labels"), newer), labels, h("div.row", older)),
      card("Changes", changes),
    ),
    async update({ version }, moved) {
      if (!known || (moved && !rows.length)) await reload();
      newer.hidden = version <= known.version;
      fill(newer, `Show ${plural(version - known.version, "newer change")}`);
    },
  };
}
