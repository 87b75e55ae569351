// How one model is doing.

import { standings } from "./challengers.js";
import { calibrationChart, curveChart } from "./charts.js";
import { classesCard, confusion } from "./classes.js";
import { card, empty, facts, fill, h, muted, scroller } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { experts, pictures, stateLimit } from "./learner.js";
import { marks } from "./marks.js";
import { snippet } from "./snippet.js";

const tile = (title, value, note) => h("div.card.tile", h("span", title), h("strong", value), h("small", note));

function figures(metrics, listed) {
  const { recent, random_review: fair } = metrics;
  const gain = Math.round(100 * (recent.accuracy - metrics.baseline_accuracy));
  const against = `${plural(Math.abs(gain), "point")} ${gain < 0 ? "below" : "above"} the baseline`;
  return [
    tile("Recent accuracy", percent(recent.accuracy), recent.labelled ? against : "no labels yet"),
    tile(
      "Overall accuracy",
      percent(metrics.accuracy),
      fair.labelled
        ? `${percent(fair.accuracy)} on ${count(fair.labelled)} random reviews`
        : `balanced ${percent(metrics.balanced_accuracy)}`,
    ),
    tile("Labels", count(metrics.labelled), `in ${plural(metrics.per_class.length, "class", "classes")}`),
    tile("Pending", count(listed.pending), "waiting for a label"),
  ];
}

function horizons({ horizons: kept, version }) {
  const { oldest_pending_seconds: oldest, history_from_version: floor } = kept;
  return facts([
    ["Labels can be joined", `for ${duration(kept.pending_seconds)}`],
    ["Oldest pending", oldest === null ? "–" : duration(oldest)],
    ["Evicted early", count(kept.evicted_early)],
    ["Corrections reach", floor ? `back to version ${count(floor)}` : "the first label"],
    ["Version", count(version)],
    ["Stored", `${((kept.history_bytes + kept.pending_bytes) / 2 ** 20).toFixed(1)} MiB`],
  ]);
}

/** A card that hides while it has nothing to show. Its frame stays, and with it the focus and the scroll. */
function panel(title, whole) {
  const body = scroller(title);
  const element = card(title, body);
  element.classList.toggle("whole", Boolean(whole));
  return { element, show: (content) => (element.hidden = !fill(body, content).hasChildNodes()) };
}

export function overviewTab({ model, rights, signal }) {
  const [curve, calibration, classes] = [curveChart(signal), calibrationChart(signal), classesCard()];
  const [matrix, votes, kept] = ["Confusion", "Experts' weights", "How far back"].map((title) => panel(title));
  const [weights, rivals] = ["Weights", "Challengers"].map((title) => panel(title, true));
  rivals.element.classList.add("stacking");
  const waiting = empty("No labels yet", muted("The learning curve starts with the first one."));
  const learned = h("div.grid", curve.element, rivals.element, matrix.element, classes.element, weights.element);
  const [tiles, code] = [h("div.tiles"), h("div")];
  let metrics, shape;

  async function reload() {
    const [info, events] = await Promise.all([model.get(""), model.get("events")]);
    const [fresh, state] = await Promise.all([model.get("metrics"), model.get(`state?limit=${stateLimit(info)}`)]);
    metrics = fresh;
    waiting.hidden = metrics.labelled > 0;
    learned.hidden = !waiting.hidden;
    curve.show(metrics, marks(events, metrics));
    calibration.show(metrics.calibration);
    classes.show(metrics.per_class);
    matrix.show(confusion(metrics));
    votes.show(experts(state));
    weights.show(pictures(state, info));
    rivals.show(standings(metrics.challengers));
    const now = JSON.stringify([info.dim, info.classes[0]]);
    if (shape !== now) fill(code, snippet("Use it", model, rights, info));
    shape = now;
  }

  return {
    element: h(
      "div.stack",
      tiles,
      waiting,
      learned,
      h("div.grid.thirds", calibration.element, votes.element, kept.element),
      code,
    ),
    async update(listed, moved) {
      if (moved) await reload();
      fill(tiles, figures(metrics, listed));
      kept.show(horizons(listed));
    },
  };
}
