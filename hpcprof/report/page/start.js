// Brings the page to life. `data-drawn` on the body is the time at which all of it was.

async function start() {
  const data = JSON.parse(byId("chart-data").textContent);
  for (const table of document.querySelectorAll("table")) new LiveTable(table);
  if (typeof Plotly === "undefined") {
    const textContent = "No chart, since the package plotly was missing where this page was made.";
    for (const chart of document.querySelectorAll(".chart")) chart.replaceWith(element("p", { className: "dim", textContent }));
  } else {
    const timeline = byId("timeline-chart") && new Timeline(data);
    const charts = {
      "time-chart": drawTime, "timeline-chart": () => timeline.draw(), "matrix-chart": drawMatrix,
      "bandwidth-chart": drawBandwidth, "memory-chart": drawMemory,
    };
    const draw = () => Promise.all(Object.keys(charts).filter(byId).map((id) => charts[id](data)));
    dark.addEventListener("change", draw);
    await draw();
  }
  requestAnimationFrame(() => setTimeout(() => (document.body.dataset.drawn = performance.now())));
}

start();
