// The confusion matrix and the figures of each class. Both show a part when there are many.

import { bar, fill, h, muted, scroller, table, text } from "./dom.js";
import { byName, count, percent } from "./format.js";

const SHOWN = 12;

/** Those in the largest cells of mistakes, so that both sides of each are in the matrix. */
function mostConfused(cells, classes) {
  const wrong = cells.filter((cell) => cell.predicted !== null && cell.predicted !== cell.label);
  const ranked = wrong
    .sort((a, b) => b.count - a.count)
    .slice(0, SHOWN ** 2)
    .flatMap((cell) => [cell.label, cell.predicted]);
  return [...new Set([...ranked, ...classes])].slice(0, SHOWN);
}

export function confusion({ confusion: cells, per_class: figures }) {
  const support = new Map(figures.map((each) => [each.label, each.support]));
  const all = [...support.keys()].sort(byName);
  const labels = all.length > SHOWN ? mostConfused(cells, all) : all;
  const counts = new Map(labels.map((label) => [label, new Map()]));
  for (const cell of cells) counts.get(cell.label)?.set(cell.predicted, cell.count);

  const heading = (label, scope) => h("th", { scope, title: String(label) }, text(label));
  const cell = (truth, answer) => {
    const number = counts.get(truth).get(answer) ?? 0;
    const style = { "--share": number && Math.sqrt(number / support.get(truth)) };
    const short = number.toLocaleString("en", { notation: "compact" });
    return h(
      truth === answer ? "td.right" : "td",
      { style, title: `${truth} answered as ${answer}: ${count(number)}` },
      number ? short : "",
    );
  };
  const long = labels.some((label) => String(label).length > (labels.length > 4 ? 3 : 10));
  return [
    h(
      long ? "table.matrix.upright" : "table.matrix",
      { style: { "--columns": labels.length + 1 } },
      h(
        "thead",
        h(
          "tr",
          h("td"),
          labels.map((label) => heading(label, "col")),
        ),
      ),
      h(
        "tbody",
        labels.map((truth) =>
          h(
            "tr",
            heading(truth, "row"),
            labels.map((answer) => cell(truth, answer)),
          ),
        ),
      ),
    ),
    muted(
      "Rows are labels, and columns are answers.",
      all.length > SHOWN && ` These are the ${SHOWN} most confused of ${count(all.length)} classes.`,
    ),
  ];
}

export function classesCard() {
  let figures = [];
  const body = scroller("Classes");

  function draw() {
    const wanted = search.value.toLowerCase();
    const found = figures.filter((each) => String(each.label).toLowerCase().includes(wanted));
    const rows = found
      .slice(0, SHOWN)
      .map((each) => [
        text(each.label),
        count(each.support),
        percent(each.precision, 0),
        percent(each.recall, 0),
        h("span.meter", bar(each.f1), percent(each.f1, 0)),
      ]);
    const note =
      found.length > SHOWN
        ? `The weakest ${SHOWN} of ${count(found.length)}.`
        : found.length
          ? "The weakest come first."
          : "No class has that in its name.";
    fill(body, table(["Class", "#Labels", "#Precision", "#Recall", "#F1"], rows), muted(note));
  }

  const search = h("input", {
    type: "search",
    placeholder: "Find a class",
    "aria-label": "Find a class",
    oninput: draw,
  });
  return {
    element: h("section.card", h("div.row.spread", h("h2", "Classes"), search), body),
    show(perClass) {
      figures = perClass.toSorted((a, b) => (a.f1 ?? 2) - (b.f1 ?? 2));
      search.hidden = figures.length <= SHOWN && !search.value;
      draw();
    },
  };
}
