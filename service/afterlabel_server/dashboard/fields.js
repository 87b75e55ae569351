// Inputs made from JSON Schema, so that a new learner or parameter needs no change here.

import { field, h, options } from "./dom.js";

const plain = (description) => description?.split("\n")[0].replaceAll("`", "");
const forms = (schema) => (schema.anyOf ?? schema.oneOf)?.flatMap(forms) ?? [schema];

/** Takes JSON where it can, and else the text, which the service then judges. */
function loosely(typed) {
  try {
    return JSON.parse(typed);
  } catch {
    return typed;
  }
}

function control(schema) {
  const kinds = forms(schema).filter((form) => form.type !== "null");
  const only = (...types) => kinds.every((form) => types.includes(form.type));
  const choices = only("boolean") ? [true, false] : kinds.length === 1 && kinds[0].enum;
  const usual = schema.default == null || typeof schema.default === "object" ? "" : String(schema.default);
  if (choices) {
    const select = h("select", h("option", { value: "" }, usual ? `default (${usual})` : "default"), options(choices));
    return [select, () => choices[select.selectedIndex - 1]];
  }
  const example = kinds.flatMap((form) => form.enum ?? form.const ?? [])[0];
  const input = only("integer", "number")
    ? h("input", {
        type: "number",
        step: only("integer") ? 1 : "any",
        min: kinds[0].minimum,
        max: kinds[0].maximum,
        placeholder: usual,
      })
    : h("input", {
        placeholder:
          usual || (only("string") ? "" : example ? `${example}, or JSON` : only("array") ? '["a", "b"]' : "JSON"),
      });
  return [
    input,
    () =>
      input.value === ""
        ? undefined
        : only("string")
          ? input.value
          : input.type === "number"
            ? input.valueAsNumber
            : loosely(input.value),
  ];
}

/** A field for each property. `read` gives those that were filled in, so the defaults stay the service's. */
export function fieldsFor(schema, without = []) {
  const made = Object.entries(schema.properties)
    .filter(([name]) => !without.includes(name))
    .map(([name, property]) => [name, property, ...control(property)]);
  return {
    about: plain(schema.description),
    element: h(
      "div.fields",
      made.map(([name, property, input]) => field(name, input, plain(property.description))),
    ),
    read: () =>
      Object.fromEntries(made.map(([name, , , read]) => [name, read()]).filter(([, value]) => value !== undefined)),
  };
}

/** A choice among the spec's learners, and the parameters of the chosen one. */
export function learnerFields(schemas) {
  const { anyOf, default: usual } = schemas.Spec.properties.learner;
  const names = anyOf.find((form) => form.enum).enum;
  const { mapping } = anyOf.find((form) => form.discriminator).discriminator;
  const [about, parameters] = [h("span"), h("div")];
  let fields;
  const choose = () => {
    fields = fieldsFor(schemas[mapping[select.value].split("/").at(-1)], ["type"]);
    about.textContent = fields.about;
    parameters.replaceChildren(fields.element);
  };
  const select = h("select", { onchange: choose }, options(names));
  select.value = usual?.type ?? names[0];
  choose();
  return {
    choice: field("Learner", select, about),
    parameters,
    read: () => ({ type: select.value, ...fields.read() }),
  };
}
