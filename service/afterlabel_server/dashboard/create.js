// The form that makes a model.

import { call, modelNamed, pageOf } from "./api.js";
import { field, h } from "./dom.js";
import { fieldsFor, learnerFields } from "./fields.js";
import { action } from "./notice.js";

export const loadSchemas = async () => (await call("GET", "openapi.json")).components.schemas;

export async function createView(forPhotos) {
  const schemas = await loadSchemas();
  const name = h("input", { required: true, maxlength: 200, value: forPhotos ? "photos" : "", "data-focus": true });
  const learner = learnerFields(schemas);
  const rest = fieldsFor(schemas.Spec, ["learner", "image", "retention"]);
  const [retention, image] = [fieldsFor(schemas.Retention), fieldsFor(schemas.ImageSpec)];
  const imageOptions = h("details", { hidden: !forPhotos }, h("summary", "Image options"), image.element);
  const input = h(
    "select",
    { onchange: () => (imageOptions.hidden = input.value !== "photos") },
    h("option", { value: "features" }, "Feature vectors"),
    h("option", { value: "photos", selected: forPhotos }, "Photos"),
  );

  const onsubmit = action(async () => {
    const spec = { ...rest.read(), retention: retention.read() };
    const photos = input.value === "photos";
    // A copy takes these from its original.
    if (!spec.from) Object.assign(spec, { learner: learner.read() }, photos && { image: image.read() });
    await modelNamed(name.value).put("", spec);
    location.hash = pageOf(name.value, photos ? "teach" : "");
  });
  return h(
    "form.card.stack.medium",
    { onsubmit },
    h("h1", "New model"),
    field("Name", name),
    h("div.fields", field("Input", input, "Classes are added as their labels arrive."), learner.choice),
    h("details", h("summary", "Learner's parameters"), learner.parameters),
    imageOptions,
    h("details", h("summary", "Classes, transforms and retention"), rest.element, retention.element),
    h("div.row.end", h("a.button", { href: "#/" }, "Cancel"), h("button.primary", "Create")),
  );
}
