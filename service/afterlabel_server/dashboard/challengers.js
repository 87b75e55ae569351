// Challengers beside the champion.

import { badge, table, text } from "./dom.js";
import { percent } from "./format.js";

function verdict({ status, failure, overall }) {
  if (status === "failed") return [badge("failed", "bad"), " ", failure];
  if (status !== "live") return badge("learning the history");
  return badge(overall.verdict, { better: "good", worse: "warn" }[overall.verdict]);
}

const versus = (compared) => `${percent(compared.challenger_accuracy)} vs ${percent(compared.champion_accuracy)}`;

/** `controls` gives a challenger's buttons. */
export function standings(challengers, controls) {
  if (!challengers.length) return null;
  return table(
    ["Challenger", "Learner", "#Overall vs champion", "#Recent vs champion", "Verdict", ...(controls ? ["#"] : [])],
    challengers.map((each) => [
      text(each.name),
      each.recipe.learner.type,
      versus(each.overall),
      versus(each.recent),
      verdict(each),
      ...(controls ? [controls(each)] : []),
    ]),
  );
}
