// The timeline: a heat map of all ranks above the lanes of a few, on one axis of time.

const MEASURES = {
  mpi_wait: "waiting for ranks in MPI",
  comm_wait: "waiting for ranks on the device",
  mpi: "time in MPI",
  compute: "time in compute kernels",
  comm: "time in communication kernels",
};
const KEYS = { "+": "in", "=": "in", "-": "out", ArrowLeft: "left", ArrowRight: "right", 0: "all", Home: "all" };
const SHORTEST_VIEW_NS = 100;
const LANE_PIXELS = 19;

class Timeline {
  constructor(data) {
    this.data = data;
    this.timeline = data.timeline;
    this.view = [0, data.end_ns];
    this.setFocus(null);
    this.chart = byId("timeline-chart");
    this.addMeasures();
    for (const button of document.querySelectorAll("[data-move]")) button.onclick = () => this.move(button.dataset.move);
    for (const link of document.querySelectorAll("[data-focus]")) {
      link.onclick = (event) => {
        event.preventDefault();
        this.showFocus(this.timeline.focus[link.dataset.focus]);
      };
    }
    byId("measure").onchange = byId("drag-pans").onchange = () => this.draw();
    this.chart.onkeydown = (event) => {
      if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.move(KEYS[event.key]);
    };
  }

  // It starts with the kind of waiting of which there is most, or else with whatever there is.
  addMeasures() {
    const total = (name) => this.timeline.permille[name].flat().reduce((sum, share) => sum + share, 0);
    const present = Object.keys(MEASURES).filter((name) => name in this.timeline.permille);
    byId("measure").append(...present.map((value) => element("option", { value, textContent: MEASURES[value] })));
    const waiting = present.filter((name) => name.endsWith("_wait")).sort((a, b) => total(b) - total(a));
    if (waiting.length) byId("measure").value = waiting[0];
    if (present.includes("mpi") && this.timeline.focus.some((focus) => focus.finding === null)) {
      byId("measure").value = "mpi"; // a call that never returned is no matched wait
    }
    byId("measure").parentElement.hidden = !present.length;
  }

  move(how) {
    const [from, to] = this.view;
    const span = to - from;
    const [early, late] = { in: [1 / 4, -1 / 4], out: [-1 / 2, 1 / 2], left: [-1 / 4, -1 / 4], right: [1 / 4, 1 / 4] }[how] ?? [];
    if (how === "all") this.setFocus(null);
    return how === "all" ? this.show(0, this.data.end_ns) : this.show(from + early * span, to + late * span);
  }

  setFocus(focus) {
    this.focus = focus;
    this.lanes = new Lanes(this.timeline, focus?.ranks);
  }

  showFocus(focus) {
    const margin = (focus.end_ns - focus.start_ns) / 2;
    this.setFocus(focus);
    byId("timeline").scrollIntoView();
    this.chart.focus({ preventScroll: true });
    return this.show(Math.max(0, focus.start_ns - margin), Math.min(this.data.end_ns, focus.end_ns + margin));
  }

  show(from, to) {
    const end = this.data.end_ns;
    const span = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), end);
    const start = Math.min(Math.max((from + to - span) / 2, 0), end - span);
    this.view = [start, start + span];
    return this.draw();
  }

  async draw() {
    const [from, to] = this.view;
    const inView = this.lanes.between(from, to);
    const drawn = inView.slice(0, MOST_BARS);
    const shares = this.timeline.permille[byId("measure").value];
    const mapPixels = shares ? Math.min(Math.max(14 * shares.length, 56), 256) : 0;
    const lanePixels = LANE_PIXELS * (this.lanes.height + 1);
    const pixels = mapPixels + lanePixels + 24;
    const traces = [
      ...(shares ? [this.heatMap(shares, mapPixels)] : []),
      ...this.lanes.traces(drawn, from, to, Math.max(this.chart.clientWidth - 250, 200)),
      ...this.lanes.arrows(drawn, from, to),
    ];
    await plot("timeline-chart", traces, {
      height: pixels + 90, margin: { l: 170, r: 80, t: 30, b: 60 }, barmode: "overlay", showlegend: true,
      dragmode: byId("drag-pans").checked ? "pan" : "zoom", shapes: this.shapes(),
      legend: { orientation: "h", x: 0, y: -8 / pixels, yanchor: "top", itemclick: false, itemdoubleclick: false },
      xaxis: axis({ range: [from, to], fixedrange: false, anchor: "free", position: 1, side: "top", ...ticks(from, to, moment) }),
      yaxis: axis({
        visible: Boolean(shares), domain: [1 - Math.max(mapPixels, 1) / pixels, 1], autorange: "reversed", showgrid: false,
        title: { text: "all ranks" }, ...ticks(0, this.data.size - 1, String, 4),
      }),
      yaxis2: axis({ domain: [0, lanePixels / pixels], ...this.lanes.axis(this.focus?.late ? this.focus.ranks : []) }),
    }, { doubleClick: false });
    this.listen();
    this.tell(inView, drawn);
  }

  listen() {
    if (this.listening) return;
    this.listening = true;
    this.chart.on("plotly_relayout", (change) => {
      if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) this.show(...this.chart.layout.xaxis.range);
    });
    this.chart.on("plotly_doubleclick", () => this.move("all"));
  }

  heatMap(shares, pixels) {
    const { bin_ns, ranks_per_row: width } = this.timeline;
    const names = shares.map((row, at) => row.map(() => rankRange(at * width, width, this.data.size)));
    return {
      type: "heatmap", x0: bin_ns / 2, dx: bin_ns, y0: (width - 1) / 2, dy: width, zmin: 0, zmax: 100,
      z: shares.map((row) => row.map((share) => (share === null ? null : share / 10))), customdata: names,
      hovertemplate: `%{customdata}<br>${MEASURES[byId("measure").value]}: %{z:.1f}%<extra></extra>`, hoverongaps: false,
      colorscale: heatScale(),
      colorbar: {
        lenmode: "pixels", len: pixels, y: 1, yanchor: "top", ypad: 0, thickness: 10, outlinewidth: 0,
        tickvals: [0, 50, 100], ticksuffix: "%",
      },
    };
  }

  // The time of which the page has no single events is shaded, and the worst instance is framed.
  shapes() {
    const band = (x0, x1, [y0, y1], style) =>
      ({ type: "rect", xref: "x", yref: "y2", x0, x1, y0, y1, line: { width: 0 }, ...style });
    const [from, to] = this.view;
    const shapes = [];
    let covered = from;
    const windows = [...this.timeline.windows].sort((a, b) => a.start_ns - b.start_ns);
    for (const { start_ns, end_ns } of [...windows, { start_ns: to, end_ns: to }]) {
      const until = Math.min(start_ns, to);
      const label = { text: until - covered > (to - from) / 6 ? "summary only" : "", font: { color: themed("dim") } };
      const style = { fillcolor: themed("panel"), layer: "below", label };
      if (until > covered) shapes.push(band(covered, until, [-0.3, this.lanes.height], style));
      covered = Math.max(covered, end_ns);
    }
    if (!this.focus || this.focus.end_ns < from || this.focus.start_ns > to) return shapes;
    const own = this.focus.ranks.map((rank) => this.lanes.extent(rank)).filter(Boolean);
    const frame = { line: { width: 2, color: themed("ink"), dash: "dash" } };
    const [start, end] = [Math.max(this.focus.start_ns, from), Math.min(this.focus.end_ns, to)];
    return [...shapes, ...(own.length ? own : [[-0.3, this.lanes.height]]).map((rows) => band(start, end, rows, frame))];
  }

  // Says what is left out, since a gap would otherwise pass for idle time.
  tell(inView, drawn) {
    const [from, to] = this.view;
    const covering = this.timeline.windows.filter((each) => each.start_ns <= from + 1 && each.end_ns >= to - 1);
    const best = covering.sort((a, b) => a.longest_left_out_ns - b.longest_left_out_ns || a.left_out - b.left_out)[0];
    const hidden = largest([best?.longest_left_out_ns ?? 0, best?.longest_wait_left_out_ns ?? 0, inView[drawn.length]?.length ?? 0]);
    const lacking = !best || best.left_out || best.waits_left_out;
    const ranks = this.timeline.ranks.length;
    const step = (to - from) / 100;
    const lines = [`From ${moment(from, step)} to ${moment(to, step)}.`];
    if (ranks < this.data.size) lines.push(`The lanes are of ${ranks} of ${count(this.data.size)} ranks.`);
    if (!best) lines.push("Shaded time has only the summary above it, and the rest may lack short events.");
    else if (lacking || drawn.length < inView.length) lines.push(`Events and waits of up to ${duration(hidden)} may be left out.`);
    else lines.push("Every recorded event is drawn.");
    if (this.data.lossy_ranks.length) lines.push(`The recording lost events on rank ${this.data.lossy_ranks.join(", ")}.`);
    if (drawn.length < inView.length) lines.push("Zoom in for more.");
    else if (lacking) {
      lines.push(`For all: hpcprof export DIR --format perfetto -o FILE --start ${Math.floor(from / 1e3)}us --end ${Math.ceil(to / 1e3)}us`);
    }
    byId("timeline-status").textContent = lines.join(" ");
    const items = drawn.slice(0, 20).map((event) => element("li", { textContent: describe(event).join("; ") }));
    byId("in-view").querySelector("ol").replaceChildren(...items);
  }
}
