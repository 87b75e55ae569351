// What the learner holds: its experts, or its weights as pictures.

import { bar, h, muted, table, text } from "./dom.js";
import { byName, count, percent } from "./format.js";

const [MOST_EXPERTS, MOST_PICTURES, MOST_NUMBERS] = [12, 20, 100_000];
const [FOR, AGAINST] = [
  [13, 148, 136],
  [225, 90, 70],
];

/** The side of the image that the features may be, or else 0. */
function side({ dim, columns, image }) {
  const pixels =
    !image || (image.descriptors.length === 1 && ["intensity", "gradient"].includes(image.descriptors[0].type));
  const root = Math.sqrt(dim);
  // Small tables often have a square number of named columns by chance.
  return pixels && Number.isInteger(root) && root >= (columns ? 8 : 5) && root <= 256 ? root : 0;
}

export function stateLimit(info) {
  const needed = side(info) ** 2 * (info.classes.length + info.retired.length);
  return needed ? Math.min(needed, MOST_NUMBERS) : 3 * MOST_EXPERTS;
}

export function experts(state) {
  if (!state.experts?.length) return null;
  const best = state.experts.toSorted((a, b) => b.weight - a.weight).slice(0, MOST_EXPERTS);
  const name = (expert) => (expert.type === "feature" ? `feature ${expert.index}` : expert.type.replaceAll("_", " "));
  return table(
    ["Expert", "#Mistakes", "#Weight"],
    best.map((expert) => [
      name(expert),
      count(Math.round(expert.mistakes)),
      h("span.meter", bar(expert.weight), percent(expert.weight, 0)),
    ]),
  );
}

function picture(row, size) {
  const values = row.values instanceof Array ? row.values : row;
  const largest = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1;
  const pixels = new ImageData(size, size);
  values.forEach((value, at) =>
    pixels.data.set([...(value > 0 ? FOR : AGAINST), (255 * Math.abs(value)) / largest], 4 * (row.indices?.[at] ?? at)),
  );
  const canvas = h("canvas", { width: size, height: size });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

export function pictures({ weights, classes }, info) {
  const size = side(info);
  if (!size || !weights?.length || info.transform.some((step) => step.type === "polynomial")) return null;
  const shown = weights
    .slice(0, MOST_PICTURES)
    .map((row, index) => [classes[index], row])
    .sort(([a], [b]) => byName(a, b))
    .map(([label, row]) => h("figure", picture(row, size), h("figcaption", text(label))));
  return [
    h("div.pictures", shown),
    muted(
      `The features as ${size} × ${size} pixels. Green speaks for a class, and red against it.`,
      weights.length > MOST_PICTURES && ` These are the first ${MOST_PICTURES} classes.`,
      weights[0].indices && " Only the largest weights are drawn.",
    ),
  ];
}
