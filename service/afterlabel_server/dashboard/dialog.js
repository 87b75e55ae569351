// Asks before a step that changes a model.

import { h } from "./dom.js";

/** Resolves to whether the user agreed. Without a field, the focus starts on Cancel. */
export function ask(title, verb, ...content) {
  const agree = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const cancel = h("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h(
    "form.stack",
    { onsubmit: agree },
    h("h2", title),
    content,
    h("div.row.end", cancel, h("button.primary", verb)),
  );
  const dialog = h("dialog", { "aria-label": title }, form);
  const leave = () => dialog.close();
  addEventListener("hashchange", leave);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      removeEventListener("hashchange", leave);
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}
