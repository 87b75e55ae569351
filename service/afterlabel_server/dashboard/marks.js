// Places events on the learning curve. Events carry versions, and the curve counts the labels that stand.

const MOST = 30;
const TITLES = { drift: "drift", rolled_back: "rollback", promoted: "promotion" };
const VERSIONLESS = ["drift", "trimmed", "snapshot", "seeded", "fixed"];

/** Ranges of versions (after, to], each with how many of them are no standing label. */
function gaps(events) {
  const found = [];
  let undoneAfter = Infinity;
  for (const { kind, version, detail } of events.toReversed()) {
    if (version > undoneAfter || VERSIONLESS.includes(kind)) continue;
    if (kind === "rolled_back") undoneAfter = detail.to;
    const size = kind === "rolled_back" ? version - detail.to : kind === "corrected" ? detail.labels : 1;
    found.push({ after: version - size, to: version, size });
    // Which labels of its range a retraction took is not told, so they count as evenly spread.
    if (kind === "retracted")
      found.push({ after: detail.from_version - 1, to: detail.to_version, size: detail.labels });
  }
  return found;
}

export function marks(events, metrics) {
  const missing = gaps(events);
  const labelsUntil = (version) => {
    const later = ({ after, to, size }) => size * Math.min(Math.max((to - version) / (to - after), 0), 1);
    const since = metrics.version - version - missing.reduce((sum, gap) => sum + later(gap), 0);
    return Math.min(Math.max(Math.round(metrics.labelled - since), 0), metrics.labelled);
  };
  return events
    .filter((event) => event.kind in TITLES)
    .slice(-MOST)
    .map(({ kind, version, detail }) => ({
      title: TITLES[kind],
      at: kind === "drift" ? detail.labelled : labelsUntil(version),
    }));
}
