// The one place that makes elements. A string becomes a text node, so nothing is ever read as markup.

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** h("button.primary", { onclick }, "Save"). The attributes are optional. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
  return element;
}

/** A user's text, kept from reordering what stands around it. `false` and `0` are labels too. */
export const text = (value) => h("bdi", String(value));
export const muted = (...children) => h("p.muted", children);
export const badge = (words, tone = "plain") => h(`span.badge.${tone}`, words);
export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const empty = (title, ...children) => h("section.card.empty", h("h2", title), children);
export const bar = (share) => h("span.bar", { "aria-hidden": "true", style: { "--share": share ?? 0 } });
export const field = (title, input, hint) =>
  h("div.field", h("label", h("span", title), input), hint && h("small", hint));
export const options = (values) => values.map((value) => h("option", { value: String(value) }, String(value)));
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([term, value]) => [h("dt", term), h("dd", value)]),
  );
export const thumbnail = (base64) =>
  h("img.thumbnail", { src: `data:image/jpeg;base64,${base64}`, alt: "The example" });

/** Holds what may be wider than the screen, and lets a keyboard scroll it. */
export const scroller = (title, ...children) =>
  h("div.scroller", { tabindex: 0, role: "region", "aria-label": title }, children);

/** A heading that starts with # is over numbers. Each cell knows its heading, for narrow screens. */
export function table(headings, rows) {
  const titles = headings.map((heading) => heading.replace("#", ""));
  const cell = (tag, column, content) =>
    h(headings[column].startsWith("#") ? `${tag}.number` : tag, { "data-title": titles[column] }, [content]);
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        titles.map((title, column) => cell("th", column, title)),
      ),
    ),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          row.map((content, column) => cell("td", column, content)),
        ),
      ),
    ),
  );
}
