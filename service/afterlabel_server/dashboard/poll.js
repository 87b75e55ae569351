// Keeps a view fresh at little cost to the service.

import { Unreachable } from "./api.js";
import { complain } from "./notice.js";

// Resting thirty times as long as a refresh took keeps its share of the service's time near 3%.
const REST = 30;
const [SHORTEST, LONGEST] = [2000, 30_000];

export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Runs `refresh` now, and again while the tab is visible, until the signal ends the view. */
export async function poll(signal, refresh) {
  for (let first = true; !signal.aborted; first = false) {
    const start = performance.now();
    let rest = SHORTEST;
    try {
      await refresh();
      // The first one also waits for the model to be loaded.
      if (!first) rest = Math.min(Math.max(REST * (performance.now() - start), SHORTEST), LONGEST);
    } catch (error) {
      if (!signal.aborted && !(error instanceof Unreachable)) complain(error);
    }
    await sleep(rest);
    await visible();
  }
}
