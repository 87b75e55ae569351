// Show the model a photo, see its answer, and tell it the truth.

import { SOURCE, classInput, ranking } from "./answer.js";
import { Unreachable } from "./api.js";
import { badge, empty, fill, h, muted, text } from "./dom.js";
import { count, plural } from "./format.js";
import { action, complain } from "./notice.js";
import { base64, camera } from "./photos.js";
import { sleep, visible } from "./poll.js";

const [BUTTONS, LESSONS, FRAME_MILLISECONDS] = [8, 12, 600];

function notForPhotos({ admin }) {
  const other = admin && h("a.button.primary", { href: "#/new/photos" }, "Make a model for photos");
  return {
    element: empty(
      "This model takes features, not photos",
      muted("Label its predictions under Review, or teach it from code."),
      other,
    ),
    update() {},
  };
}

export async function teachTab({ model, rights, signal }) {
  let info = await model.get("");
  if (!info.image) return notForPhotos(rights);
  const webcam = camera(signal);
  const queue = [];
  const [stage, answer, choices, lessons] = [h("div.stage"), h("div.answer"), h("div.row"), h("div.pictures.lessons")];
  let [asked, guess, teaching] = [0, null, false];
  let preview, drawnClasses;

  function drawChoices() {
    const now = JSON.stringify(info.classes.slice(0, BUTTONS));
    if (now === drawnClasses) return;
    drawnClasses = now;
    fill(
      choices,
      info.classes
        .slice(0, BUTTONS)
        .map((label) => h("button", { type: "button", onclick: action(() => teach(label)) }, text(label))),
    );
  }

  async function predict() {
    const [turn, file] = [++asked, queue[0]];
    let prediction;
    try {
      prediction = await model.post("predict", {
        image: webcam.on() ? webcam.frame() : await base64(file.blob),
        remember: false,
      });
    } catch (error) {
      if (turn !== asked) return;
      if (webcam.on() || error instanceof Unreachable) throw error;
      complain(new Error(`${file.blob.name} was left out. ${error.message}`));
      queue.shift();
      return show();
    }
    if (turn !== asked) return;
    guess = prediction.label;
    confirm.hidden = guess === null;
    if (guess === null)
      fill(answer, h("strong", "No idea yet"), muted("Name what this shows, and it learns its first class."));
    else
      fill(
        answer,
        h("strong", text(guess)),
        prediction.confidence === null ? muted("It knows only this class so far.") : ranking(prediction.top),
      );
  }

  async function show() {
    asked++;
    guess = null;
    URL.revokeObjectURL(preview);
    const ready = webcam.on() || queue.length > 0;
    controls.disabled = !ready;
    skip.hidden = webcam.on() || !ready;
    all.hidden = webcam.on() || queue.length < 2;
    fill(allWords, `Give all ${count(queue.length)} waiting photos this class`);
    fill(toggle, webcam.on() ? "Stop the camera" : "Use the camera");
    if (!ready) {
      confirm.hidden = true;
      fill(stage, h("p", h("strong", "Drop photos here")), muted("A few of each class are enough to begin."));
      return fill(answer, muted("Nothing yet. Show it a photo, then confirm its answer or type the right class."));
    }
    fill(
      stage,
      webcam.on()
        ? webcam.video
        : h("img", { src: (preview = URL.createObjectURL(queue[0].blob)), alt: queue[0].blob.name }),
    );
    if (!controls.contains(document.activeElement)) typed.input.focus({ preventScroll: true });
    await predict();
  }

  /** The id stays with the photo, so that trying again after a failure cannot teach it twice. */
  async function learn(photo, label) {
    const image = photo.blob ? await base64(photo.blob) : webcam.frame();
    photo.id ??= (await model.post("predict", { image, metadata: photo.blob && { file: photo.blob.name } })).id;
    const learned = await model.post("feedback", { id: photo.id, label, source: SOURCE });
    if (!info.classes.includes(learned.label)) info.classes.push(learned.label);
    const verdict = learned.new_class
      ? badge("new class")
      : learned.correct
        ? badge("knew it", "good")
        : badge("corrected", "warn");
    lessons.prepend(
      h(
        "figure",
        h("img", { src: `data:image/jpeg;base64,${image}`, alt: "" }),
        h("figcaption", text(learned.label)),
        verdict,
      ),
    );
    lessons.children[LESSONS]?.remove();
    taught.hidden = false;
  }

  async function teach(label) {
    if (teaching || label === null) return;
    teaching = true;
    try {
      if (webcam.on()) await learn({}, label);
      for (const photo of webcam.on() ? [] : queue.slice(0, everything.checked ? Infinity : 1)) {
        if (signal.aborted) return;
        await learn(photo, label);
        queue.splice(queue.indexOf(photo), 1);
      }
      typed.input.value = "";
      everything.checked = false;
    } finally {
      teaching = false;
      drawChoices();
      // Not awaited, so that the next photo can be labelled as soon as it shows.
      show().catch(complain);
    }
  }

  function add(files) {
    queue.push(...[...files].map((blob) => ({ blob })));
    chooser.value = "";
    webcam.stop();
    show().catch(complain);
  }

  async function watch() {
    for (const stream = webcam.video.srcObject; stream && stream === webcam.video.srcObject; await visible()) {
      if (webcam.on() && !teaching) await predict().catch(complain);
      await sleep(FRAME_MILLISECONDS);
    }
  }

  async function switchCamera() {
    if (webcam.on()) webcam.stop();
    else await webcam.start();
    await show();
    watch();
  }

  const chooser = h("input", {
    type: "file",
    accept: "image/*",
    multiple: true,
    hidden: true,
    onchange: () => add(chooser.files),
  });
  const toggle = h("button", { onclick: action(switchCamera) });
  const typed = classInput(() => info.classes, { placeholder: "Type the right class", "aria-label": "Class" });
  const confirm = h("button.primary", { type: "button", onclick: action(() => teach(guess)) }, "That's right");
  const skip = h(
    "button.quiet",
    { type: "button", onclick: action(() => !teaching && queue.shift() && show()) },
    "Skip",
  );
  const [everything, allWords] = [h("input", { type: "checkbox" }), h("span")];
  const all = h("label.row", everything, allWords);
  const controls = h(
    "fieldset.stack",
    h("div.row", confirm, skip),
    h("div.row.entry", typed.element, h("button", "Teach")),
    choices,
    all,
  );
  const total = h("span.muted");
  const taught = h("section.card.whole", { hidden: true }, h("div.row.spread", h("h2", "Just taught"), total), lessons);

  // On the whole window, since a photo dropped beside the target would replace the page.
  for (const type of ["dragover", "dragleave", "drop"]) {
    const handle = (event) => {
      event.preventDefault();
      stage.classList.toggle("over", type === "dragover");
      if (type === "drop") add(event.dataTransfer.files);
    };
    addEventListener(type, handle, { signal });
  }
  await show();
  return {
    element: h(
      "div.grid",
      h(
        "section.card",
        stage,
        h("div.row", h("button", { onclick: () => chooser.click() }, "Choose photos"), toggle, chooser),
      ),
      h(
        "form.card",
        { onsubmit: action(() => teach(typed.input.value)) },
        h("h2", "The model says"),
        h("div", { "aria-live": "polite" }, answer),
        controls,
      ),
      taught,
    ),
    async update(listed, moved) {
      if (moved) info = await model.get("");
      drawChoices();
      fill(total, `${plural(listed.labelled, "label")} in all`);
    },
  };
}
