// What all the charts share: colours, axes, and the call into Plotly.

// Okabe and Ito's, which stay apart under the common kinds of colour blindness.
const COLOURS = {
  blue: "#0072b2", sky: "#56b4e9", green: "#009e73", yellow: "#f0e442", orange: "#e69f00", red: "#d55e00",
  purple: "#cc79a7", grey: "#9aa3af",
};
const dark = matchMedia("(prefers-color-scheme: dark)");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

// Lightness alone carries the value, and little is close to the page's own colour.
function heatScale() {
  const steps = dark.matches ? ["#22303f", "#1f6aa5", "#58b0d8", "#fdf3a8"] : ["#e8f0f7", "#8dbfe0", "#1f6aa5", "#08203f"];
  return steps.map((colour, at) => [at / (steps.length - 1), colour]);
}

function axis(settings) {
  const line = themed("line");
  return { gridcolor: line, linecolor: line, zeroline: false, automargin: true, fixedrange: true, ...settings };
}

// Round values between the two, with their labels.
function ticks(from, to, label, wanted = 7) {
  const rough = Math.max((to - from) / wanted, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const tickvals = [];
  for (let at = Math.ceil(from / step) * step; at <= to; at += step) tickvals.push(at);
  return { tickvals, ticktext: tickvals.map((value) => label(value, step)) };
}

function plot(id, traces, layout, config = {}) {
  const ink = themed("ink");
  return Plotly.react(byId(id), traces, {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: ink, family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: themed("panel"), bordercolor: themed("dim"), font: { color: ink }, align: "left" },
    margin: { l: 60, r: 20, t: 30, b: 40 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
    ...layout,
  }, { displayModeBar: false, responsive: true, showTips: false, ...config });
}

const largest = (values) => values.reduce((most, value) => Math.max(most, value), 0);
const hatched = (colour, shape) => ({ shape, bgcolor: colour, fgcolor: "#ffffff", fgopacity: 1, size: 6, solidity: 0.25 });
