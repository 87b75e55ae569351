// The steps that change a model's past. Each says what it will affect, and asks first.

import { SOURCE, classInput } from "./answer.js";
import { loadSchemas } from "./create.js";
import { ask } from "./dialog.js";
import { field, h, muted, options, text } from "./dom.js";
import { learnerFields } from "./fields.js";
import { count, percent, plural } from "./format.js";
import { tell } from "./notice.js";

const strong = (value) => h("strong", text(value));
const labels = (number) => strong(plural(number, "label"));

/** `known` gives the classes and the snapshots, and `changed` is called once a step is in effect. */
export function repairsOf(model, known, changed) {
  const classField = (title) => {
    const { input, element } = classInput(() => known().classes);
    return [input, field(title, element)];
  };

  async function apply(request, ...outcome) {
    tell("Working…");
    const { version, rebuilding } = await request;
    for (let waiting = rebuilding; waiting;) {
      tell("Learning the revised history…");
      waiting = (await model.get(`rebuild?wait=10&version=${version}`)).honoured_version < version;
    }
    await changed();
    tell(outcome);
  }

  async function retract(selection, ...which) {
    const dry = await model.post("retract", { ...selection, dry_run: true });
    if (!dry.labels) return tell("No label matches.");
    const effect = h(
      "p",
      "This takes back ",
      labels(dry.labels),
      which,
      ". The model becomes what it would be without that.",
    );
    if (!(await ask("Retract", "Retract", effect))) return;
    // Labels that came after the count were not agreed to.
    await apply(
      model.post("retract", { to_version: dry.version, ...selection }),
      `Retracted ${plural(dry.labels, "label")}.`,
    );
  }

  async function rollBack(to) {
    const dry = await model.post("rollback", { to, dry_run: true });
    const target = typeof to === "number" ? `version ${count(to)}` : text(to);
    const effect = h(
      "p",
      "Going back to ",
      target,
      " takes back ",
      labels(dry.labels),
      ", any that arrive meanwhile, and every edit since.",
    );
    if (
      !(await ask("Roll back", "Roll back", effect, muted(`To undo it, roll back to version ${count(dry.version)}.`)))
    )
      return;
    await apply(model.post("rollback", { to }), "Rolled back to ", target, ".");
  }

  return {
    rollBack,

    retractRow: (row) =>
      retract(
        row.id === null ? { from_version: row.version, to_version: row.version } : { ids: [row.id] },
        " of the class ",
        strong(row.label),
      ),

    async correct(row) {
      const [input, entry] = classField("The right class");
      const effect = h(
        "p",
        text(row.id),
        " is labelled ",
        strong(row.label),
        ". The model becomes what it would be had the label always been right.",
      );
      if (!(await ask("Correct a label", "Correct", effect, entry))) return;
      await apply(
        model.post("feedback", { id: row.id, label: input.value, replace: true, source: SOURCE }),
        "Corrected.",
      );
    },

    async retractSource() {
      const input = h("input", { required: true, maxlength: 256 });
      if (await ask("Retract a source", "Count its labels", field("Source", input)))
        await retract({ source: input.value }, " from ", strong(input.value));
    },

    async chooseRollback() {
      const names = known()
        .snapshots.filter((each) => each.kept)
        .map((each) => each.name);
      const input = h("input", { required: true, list: "snapshots", autocomplete: "off" });
      const entry = field("Version or snapshot", [input, h("datalist", { id: "snapshots" }, options(names))]);
      if (!(await ask("Roll back", "Count the labels", entry))) return;
      const isVersion = /^\d[\d,]*$/.test(input.value) && !names.includes(input.value);
      await rollBack(isVersion ? Number(input.value.replaceAll(",", "")) : input.value);
    },

    async merge() {
      const [[from, first], [into, second]] = [classField("Merge the class"), classField("Into")];
      if (!(await ask("Merge classes", "Count the labels", first, second))) return;
      const { per_class: figures } = await model.get("metrics");
      const [lost, kept] = [from, into].map(({ value }) => {
        const found = figures.find((each) => String(each.label) === value.trim());
        if (!found) throw new Error(`No class is named ${value}.`);
        return found;
      });
      const effect = h(
        "p",
        "This moves ",
        labels(lost.support),
        " from ",
        strong(lost.label),
        " to ",
        strong(kept.label),
        ". The old name stays as an alias.",
      );
      if (!(await ask("Merge classes", "Merge", effect))) return;
      await apply(model.post("classes/merge", { label: lost.label, into: kept.label }), "Merged.");
    },

    async snapshot() {
      const input = h("input", { required: true, maxlength: 200 });
      if (
        !(await ask("Save a snapshot", "Save", field("Name", input, "A name for the newest version, to roll back to.")))
      )
        return;
      await apply(model.put(`snapshots/${encodeURIComponent(input.value)}`, {}), "Saved.");
    },

    async challenge() {
      const [input, learner] = [h("input", { required: true, maxlength: 200 }), learnerFields(await loadSchemas())];
      const effect = muted("It learns the kept history and then every label, and answers nobody until it is promoted.");
      if (
        !(await ask(
          "Add a challenger",
          "Add",
          effect,
          field("Name", input),
          learner.choice,
          h("details", h("summary", "Parameters"), learner.parameters),
        ))
      )
        return;
      await apply(model.put(`challengers/${encodeURIComponent(input.value)}`, { learner: learner.read() }), "Added.");
    },

    async promote({ name, recent }) {
      const record = `On the latest ${plural(recent.labelled, "label")} it scored ${percent(recent.challenger_accuracy)}, and the champion ${percent(recent.champion_accuracy)}.`;
      if (
        !(await ask(
          "Promote",
          "Promote",
          h("p", strong(name), " answers every prediction from now on. ", record),
          muted("The two swap places, so promoting again takes it back."),
        ))
      )
        return;
      await apply(model.post(`challengers/${encodeURIComponent(name)}/promote`), "Promoted.");
    },

    async dismiss({ name }) {
      if (
        !(await ask(
          "Remove a challenger",
          "Remove",
          h("p", strong(name), " stops learning and is dropped. The champion is not affected."),
        ))
      )
        return;
      await apply(model.delete(`challengers/${encodeURIComponent(name)}`), "Removed.");
    },
  };
}
