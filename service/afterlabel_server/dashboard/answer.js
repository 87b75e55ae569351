// What teaching, reviewing and correcting share: a prediction's ranking, and a field for a class.

import { bar, h, options, text } from "./dom.js";
import { percent } from "./format.js";

export const SOURCE = "dashboard";
const SUGGESTED = 20;
let made = 0;

export const ranking = (top) =>
  h(
    "div.ranking",
    top.map((each) => [text(each.label), bar(each.probability), h("span.number", percent(each.probability, 0))]),
  );

/** A text field that suggests among `known()`, which may be thousands. */
export function classInput(known, attributes) {
  const list = h("datalist", { id: `classes-${made++}` });
  const suggest = () => {
    const typed = input.value.toLowerCase();
    list.replaceChildren(
      ...options(
        known()
          .filter((label) => String(label).toLowerCase().includes(typed))
          .slice(0, SUGGESTED),
      ),
    );
  };
  const input = h("input", {
    list: list.id,
    required: true,
    maxlength: 256,
    autocomplete: "off",
    autocapitalize: "off",
    oninput: suggest,
    onfocus: suggest,
    ...attributes,
  });
  return { input, element: [input, list] };
}
