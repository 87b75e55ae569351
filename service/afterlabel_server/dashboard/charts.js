// The charts that Plotly draws. It reads tags in text, so it is given numbers and fixed words only.

import { card, fill, h, muted } from "./dom.js";
import { count, percent } from "./format.js";
import { complain } from "./notice.js";

let library;

function plotly() {
  return (library ??= new Promise((resolve, reject) => {
    const onerror = () => {
      library = null;
      reject(new Error("The chart library could not be loaded."));
    };
    document.head.append(
      h("script", { src: new URL("plotly.min.js", import.meta.url), onload: () => resolve(window.Plotly), onerror }),
    );
  }));
}

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const axis = (more) => ({ gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true, ...more });
const shares = (title) =>
  axis({ range: [-0.02, 1.03], tickformat: ".0%", hoverformat: ".1%", title: { text: title, standoff: 8 } });
const line = (name, x, y, tone, more) => ({
  name,
  x,
  y,
  mode: x.length > 1 ? "lines" : "markers",
  line: { color: colour(tone), width: 1.5, ...more },
});
const legend = (...entries) =>
  h(
    "div.row.legend",
    entries.map(([title, tone]) => h("span", { style: { "--tone": `var(--${tone})` } }, title)),
  );

/** `draw` takes a function, since the colours are read again when the theme changes. */
function chart(signal) {
  const element = h("div.chart", { role: "img" });
  let figure;

  async function render() {
    if (!figure || !element.clientWidth) return;
    const Plotly = await plotly();
    if (signal.aborted) return;
    const { traces, layout } = figure();
    const common = {
      width: element.clientWidth,
      height: element.clientHeight,
      margin: { l: 8, r: 12, t: 20, b: 8 },
      paper_bgcolor: colour("card"),
      plot_bgcolor: colour("card"),
      font: { family: getComputedStyle(element).fontFamily, color: colour("muted"), size: 12 },
      showlegend: false,
      dragmode: false,
    };
    await Plotly.react(element, traces, { ...common, ...layout }, { displayModeBar: false });
  }

  const redraw = () => render().catch(complain);
  const sizes = new ResizeObserver(redraw);
  sizes.observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw, { signal });
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    window.Plotly?.purge(element);
  });
  return {
    element,
    draw(description, make) {
      element.setAttribute("aria-label", description);
      figure = make;
      redraw();
    },
  };
}

/** The accuracy over at least `span` labels before each point. Single points are too noisy to read. */
function smoothed(curve, span) {
  return curve.map((point) => {
    const start = curve.findLast((each) => each.labelled <= point.labelled - span) ?? { labelled: 0, mistakes: 0 };
    return 1 - (point.mistakes - start.mistakes) / (point.labelled - start.labelled);
  });
}

export function curveChart(signal) {
  const { element, draw } = chart(signal);
  const key = h("div");
  const tones = { drift: "warn", rollback: "bad", promotion: "other" };

  function show({ curve, labelled, accuracy, baseline_accuracy: baseline }, marks) {
    const x = curve.map((point) => point.labelled);
    const span = Math.max(40, Math.round(labelled / 50));
    const kinds = Object.entries(tones).filter(([title]) => marks.some((mark) => mark.title === title));
    fill(key, legend(["lately", "accent"], ["overall", "muted"], ["baseline", "faint"], ...kinds));
    const events = marks.map((mark) => ` A ${mark.title} at label ${count(mark.at)}.`).join("");
    draw(`Accuracy is ${percent(accuracy)} after ${count(labelled)} labels.${events}`, () => ({
      traces: [
        line(
          "baseline",
          x,
          x.map(() => baseline),
          "faint",
          { dash: "dash" },
        ),
        line(
          "overall",
          x,
          curve.map((point) => point.accuracy),
          "muted",
        ),
        line("lately", x, smoothed(curve, span), "accent", { width: 2.5 }),
      ],
      layout: {
        hovermode: "x unified",
        xaxis: axis({
          title: { text: "Labels", standoff: 8 },
          showgrid: false,
          rangemode: "tozero",
          hoverformat: ",d",
          ...(labelled < 8 && { dtick: 1 }),
        }),
        yaxis: shares(""),
        shapes: marks.map(({ at, title }) => ({
          type: "line",
          x0: at,
          x1: at,
          yref: "paper",
          y0: 0,
          y1: 1,
          line: { color: colour(tones[title]), width: 1.5, dash: "dot" },
        })),
        // A word that would run into the next is left to the legend.
        annotations: marks
          .filter(
            (mark, index) =>
              !marks
                .slice(index + 1)
                .some((next) => (Math.abs(next.at - mark.at) / labelled) * element.clientWidth < 70),
          )
          .map(({ at, title }) => ({
            x: at,
            yref: "paper",
            y: 1,
            xanchor: at > 0.9 * labelled ? "right" : "center",
            yanchor: "bottom",
            text: title,
            showarrow: false,
            font: { color: colour(tones[title]) },
          })),
      },
    }));
  }
  return { element: h("section.card.whole.curve", h("div.row.spread", h("h2", "Learning curve"), key), element), show };
}

export function calibrationChart(signal) {
  const { element, draw } = chart(signal);
  const note = muted();
  const frame = card("Calibration", element, note);

  function show({ bins, error }) {
    frame.hidden = !bins.length;
    const most = Math.max(...bins.map((bin) => bin.count));
    const marker = { size: bins.map((bin) => 5 + 11 * Math.sqrt(bin.count / most)), opacity: 1 };
    fill(note, `Confidence is ${(100 * error).toFixed(1)} points from accuracy, on average.`);
    draw("Accuracy against confidence", () => ({
      traces: [
        { ...line("ideal", [0, 1], [0, 1], "faint", { dash: "dash" }), hoverinfo: "skip" },
        {
          ...line(
            "",
            bins.map((bin) => bin.confidence),
            bins.map((bin) => bin.accuracy),
            "accent",
          ),
          mode: "lines+markers",
          cliponaxis: false,
          marker,
        },
      ],
      layout: { xaxis: shares("Confidence"), yaxis: shares("Accuracy") },
    }));
  }
  return { element: frame, show };
}
