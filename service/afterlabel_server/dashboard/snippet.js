// Code to copy, for one model.

import { fill, h, scroller } from "./dom.js";
import { action, tell } from "./notice.js";

const quoted = (word) => `'${word.replaceAll("'", `'\\''`)}'`;
const SPELLED_OUT = 8;

function curl(model, rights, info, label) {
  const url = (verb) => quoted(new URL(model.path + verb, location.href).href);
  const start = rights.key_required ? 'curl -H "Authorization: Bearer $AFTERLABEL_API_KEY"' : "curl";
  const dim = info?.dim ?? 3;
  const features = dim > SPELLED_OUT ? { indices: [0, 1], values: [0.5, 1] } : Array(dim).fill(0.5);
  return [
    !info && `${start} -X PUT ${url("")} -d '{}'`,
    info?.image
      ? `${start} ${url("/predict?id=example-1")} \\\n  -H 'Content-Type: image/jpeg' --data-binary @photo.jpg`
      : `${start} ${url("/predict")} \\\n  -d ${quoted(JSON.stringify({ id: "example-1", features }))}`,
    `${start} ${url("/feedback")} \\\n  -d ${quoted(JSON.stringify({ id: "example-1", label }))}`,
  ];
}

function python(model, rights, info, label) {
  const dim = info?.dim ?? 3;
  return [
    info?.image && "from pathlib import Path",
    "from afterlabel import Client\n",
    `client = Client(${JSON.stringify(new URL(".", location.href).href.slice(0, -1))})${rights.key_required ? "  # reads AFTERLABEL_API_KEY" : ""}`,
    `model = client.${info ? "model" : "create"}(${JSON.stringify(model.name)})`,
    `prediction = model.predict(${info?.image ? 'Path("photo.jpg")' : `[0.5] * ${dim}`})`,
    `model.feedback(prediction, ${JSON.stringify(String(label))})`,
  ];
}

/** Without `info`, the code also makes the model. */
export function snippet(title, model, rights, info) {
  const code = h("code");
  const choose = (chosen) => {
    const write = chosen === "curl" ? curl : python;
    fill(
      code,
      write(model, rights, info, info?.classes[0] ?? "cat")
        .filter(Boolean)
        .join("\n"),
    );
    for (const button of buttons) button.setAttribute("aria-pressed", button.textContent === chosen);
  };
  const buttons = ["curl", "Python"].map((name) => h("button.quiet", { onclick: () => choose(name) }, name));
  const copy = action(async () => {
    getSelection().selectAllChildren(code);
    // Browsers offer the clipboard only over HTTPS and on localhost.
    await navigator.clipboard?.writeText(code.textContent);
    tell(navigator.clipboard ? "Copied." : "Selected. Copy it with your keyboard or menu.");
  });
  choose("curl");
  const head = h("div.row.spread", h("h2", title), h("div.row", buttons, h("button", { onclick: copy }, "Copy")));
  return h("section.card.whole", head, scroller("Code", h("pre", code)));
}
