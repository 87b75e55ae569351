// Asks for the key, and shows which one is in use.

import { key } from "./api.js";
import { badge, field, h, muted } from "./dom.js";

function change(step) {
  step();
  dispatchEvent(new Event("keychange"));
}

export function keyView() {
  const refused = key.get() !== null;
  key.forget();
  // A header cannot carry other characters.
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
    "data-focus": true,
  });
  const onsubmit = (event) => {
    event.preventDefault();
    change(() => key.set(input.value.trim()));
  };
  return h(
    "form.card.stack.slim",
    { onsubmit },
    h("h1", "This service needs a key"),
    muted("Enter the admin key, or one that was issued to you. It is kept until you close this tab."),
    field("API key", input),
    refused && h("p.bad", { role: "alert" }, "That key is wrong or was revoked."),
    h("button.primary", "Continue"),
  );
}

export function sessionControls({ key_required, admin, permissions }) {
  if (!key_required || !permissions.length) return null;
  const role = admin ? "admin" : permissions.join() === "read" ? "read-only" : permissions.join(", ");
  return [badge(role), h("button.quiet", { onclick: () => change(key.forget) }, "Forget key")];
}
