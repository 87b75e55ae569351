// Tells how an action went, to the eye and to a screen reader.

import { fill, h } from "./dom.js";

const region = document.getElementById("notice");
let timer;

export function dismiss() {
  clearTimeout(timer);
  fill(region);
}

export function tell(...message) {
  dismiss();
  fill(region, h("p", message));
  timer = setTimeout(dismiss, 5000);
}

export function complain(error) {
  dismiss();
  fill(region, h("p.failed", error.message, h("button", { onclick: dismiss }, "Dismiss")));
}

/** An event handler that shows its failure, and ignores a second press while it runs. */
export function action(work) {
  let running = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (running) return;
    running = true;
    try {
      await work(event);
    } catch (error) {
      complain(error);
    } finally {
      running = false;
    }
  };
}
