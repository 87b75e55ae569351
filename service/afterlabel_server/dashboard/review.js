// The review queue: one key labels an item, and one takes that back.

import { SOURCE, classInput, ranking } from "./answer.js";
import { badge, empty, facts, fill, h, muted, text, thumbnail } from "./dom.js";
import { count, time } from "./format.js";
import { complain } from "./notice.js";

const [BATCH, LEASE_SECONDS] = [10, 120];
const KEYS = [..."1234567890"];

/** Up to ten classes keep their keys from item to item, and digits are their own. Else the likeliest get them. */
function keysFor(classes, item) {
  const few = classes.length > 0 && classes.length <= KEYS.length;
  if (few && classes.every((label) => KEYS.includes(String(label))))
    return new Map(classes.toSorted().map((label) => [String(label), label]));
  return new Map((few ? classes : item.top.map((each) => each.label)).map((label, index) => [KEYS[index], label]));
}

function example(item) {
  const shown = (value) => text(typeof value === "string" ? value : JSON.stringify(value));
  const metadata = Object.entries(item.metadata ?? {}).map(([name, value]) => [text(name), shown(value)]);
  return [
    item.thumbnail && h("div.stage", thumbnail(item.thumbnail)),
    facts([["Id", text(item.id)], ["Predicted at", time(item.at)], ...metadata]),
    !item.thumbnail && !metadata.length && muted("Send metadata with a prediction, and it shows here."),
  ];
}

export function reviewTab({ model, may, signal }) {
  const [queue, done] = [[], []];
  let classes = [];
  let keys = new Map();
  // The next item shows at once, and the requests follow in the order of the keys.
  let requests = Promise.resolve();
  const inTurn = (work) => (requests = requests.then(work).catch(complain));

  const keyed = (key, onclick, ...words) => h("button", { type: "button", onclick }, h("kbd", key), words);

  function draw() {
    const [item, last] = [queue[0], done.at(-1)];
    const focused = element.contains(document.activeElement) && document.activeElement !== typed.input;
    work.hidden = !item;
    nothing.hidden = Boolean(item);
    undoButton.hidden = !last;
    fill(
      progress,
      last
        ? [`${count(done.length)} labelled. The last was `, text(last.label), "."]
        : item && "Press a class's key to label the item.",
    );
    if (item) {
      keys = keysFor(classes, item);
      fill(shown, example(item));
      fill(
        answer,
        h(
          "div.row.spread",
          h("h2", "The model says"),
          badge(item.reason === "random" ? "drawn at random" : "uncertain"),
        ),
        item.top.length ? ranking(item.top) : muted("It knows no class yet."),
      );
      fill(
        choices,
        [...keys].map(([key, label]) => keyed(key, () => give(label), text(label))),
      );
      acceptButton.hidden = !item.top.length;
    }
    if (focused) element.focus({ preventScroll: true });
  }

  async function refill() {
    if (queue.length || signal.aborted) return;
    const { items } = await model.post("review", { count: BATCH, lease_seconds: LEASE_SECONDS });
    queue.push(...items.filter((item) => !queue.some((held) => held.id === item.id)));
    draw();
  }

  function advance() {
    const item = queue.shift();
    if (queue.length) draw();
    else work.hidden = true;
    return item;
  }

  function give(label) {
    if (!queue.length || label === undefined) return;
    const item = advance();
    inTurn(async () => {
      try {
        const learned = await model.post("feedback", { id: item.id, label, source: SOURCE });
        // A duplicate is someone else's label, and not ours to undo.
        if (learned.status === "learned") done.push({ item, label: learned.label });
        if (learned.new_class && may("read")) classes = [...new Set([...classes, learned.label])];
      } catch (error) {
        queue.unshift(item);
        draw();
        throw error;
      }
      await refill();
      draw();
    });
  }

  const undo = () =>
    inTurn(async () => {
      if (!done.length) return;
      await model.post("retract", { ids: [done.at(-1).item.id] });
      queue.unshift(done.pop().item);
      draw();
    });
  const skip = () => advance() && inTurn(refill);
  const accept = () => give(queue[0]?.top[0]?.label);

  function onkeydown(event) {
    if (event.key === "Escape") return element.focus();
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.target === typed.input) return;
    if (event.key === "Enter" && event.target.closest("a, button")) return;
    const commands = { Enter: accept, s: skip, u: undo, "/": () => typed.input.focus() };
    const command = keys.has(event.key) ? () => give(keys.get(event.key)) : commands[event.key];
    if (!command) return;
    event.preventDefault();
    command();
  }

  function onsubmit(event) {
    event.preventDefault();
    element.focus({ preventScroll: true });
    give(typed.input.value);
    typed.input.value = "";
  }

  const [shown, answer, choices] = [h("section.card.example"), h("div.stack"), h("div.row")];
  const progress = h("span.muted", { role: "status" });
  const typed = classInput(() => classes, { placeholder: "Press / to type a class", "aria-label": "Class" });
  const [acceptButton, undoButton] = [keyed("Enter", accept, "The first is right"), keyed("U", undo, "Undo")];
  const entry = h("form.row.entry", { onsubmit }, typed.element, h("button", "Label"));
  const work = h(
    "div.grid",
    { hidden: true },
    shown,
    h("section.card", answer, choices, entry, h("div.row", acceptButton, keyed("S", skip, "Skip"))),
  );
  const nothing = empty(
    "Nothing to review",
    muted(
      "Predictions that wait for a label appear here, the most doubtful first. Those that were skipped, or that someone else holds, return after a few minutes.",
    ),
  );
  const element = h(
    "div.stack",
    { tabindex: -1, "data-focus": true },
    work,
    nothing,
    h("div.row.spread", progress, undoButton),
  );
  addEventListener("keydown", onkeydown, { signal });
  return {
    element,
    async update(listed, moved) {
      if (listed && moved) ({ classes } = await model.get(""));
      if (listed?.pending === 0 && !queue.length) return draw();
      await requests;
      await refill();
    },
  };
}
