// The timeline's single events: a lane for each part of each rank, and the bars that are in view.

const KINDS = {
  region: { lane: "regions", label: "region", colour: COLOURS.grey },
  mpi: { lane: "host", label: "MPI call", colour: COLOURS.orange },
  call: { lane: "host", label: "device call", colour: COLOURS.sky },
  kernel: { lane: "device", label: "kernel", colour: COLOURS.blue },
  copy: { lane: "device", label: "copy", colour: COLOURS.green, pattern: "." },
  comm_kernel: { lane: "comm", label: "communication kernel", colour: COLOURS.purple },
  pause: { lane: "host", label: "no events kept", colour: COLOURS.grey, pattern: "\\" },
  wait: { label: "waiting for a rank", colour: COLOURS.red, pattern: "/" },
};
const LANES = ["regions", "host", "device", "comm"];
const REGION_LEVELS = 3;
const RANKS_ON_A_SCREEN = 4;
const MOST_BARS = 2500;
const MOST_ARROWS = 40;

class Lanes {
  // Where the ranks would not all fit a screen, those named `first` go to the top.
  constructor(timeline, first = []) {
    this.events = [];
    this.lanes = [];
    this.height = 0;
    const place = ({ rank }) => (timeline.ranks.length > RANKS_ON_A_SCREEN && first.includes(rank) ? 0 : 1);
    for (const rank of [...timeline.ranks].sort((a, b) => place(a) - place(b))) this.addRank(rank, timeline);
    const waits = timeline.waits;
    waits.start_ns.forEach((start, at) => {
      const lane = this.find(waits.rank[at], waits.on_device[at] ? "comm" : "host");
      const name = `waits for rank ${waits.late[at]} (${waits.kind[at].replace("_", " ")})`;
      const wait = { kind: "wait", start, length: waits.length_ns[at], name, late: waits.late[at], level: 0 };
      if (lane) this.events.push({ ...wait, lane });
    });
    this.events.sort((a, b) => b.length - a.length);
  }

  addRank(rank, { kinds, names }) {
    const used = new Set(rank.kind.map((kind) => KINDS[kinds[kind]].lane));
    const own = LANES.filter((name) => used.has(name) || (name === "host" && !used.size))
      .map((name) => ({ rank: rank.rank, name, levels: 1, open: [] }));
    rank.start_ns.forEach((start, at) => {
      const [kind, length] = [kinds[rank.kind[at]], rank.length_ns[at]];
      const lane = own.find((each) => each.name === KINDS[kind].lane);
      let level = 0;
      if (kind === "region") {
        lane.open = lane.open.filter((end) => end > start);
        level = Math.min(lane.open.length, REGION_LEVELS - 1);
        lane.open.push(start + length);
        lane.levels = Math.max(lane.levels, level + 1);
      }
      this.events.push({ kind, start, length, name: names[rank.name[at]], bytes: rank.bytes[at], lane, level });
    });
    for (const lane of own) {
      lane.top = this.height;
      this.height += lane.levels;
    }
    this.lanes.push(...own);
    this.height += 0.5;
  }

  find(rank, name) {
    return this.lanes.find((lane) => lane.rank === rank && lane.name === name);
  }

  // The longest first.
  between(from, to) {
    return this.events.filter((event) => event.start <= to && event.start + event.length >= from);
  }

  // A bar is cut to the view, so that its label stays in it, and is never too thin to see.
  traces(events, from, to, pixels) {
    const pixel = (to - from) / pixels;
    return Object.entries(KINDS).map(([kind, { label, colour, pattern }]) => {
      const own = events.filter((event) => event.kind === kind);
      const base = own.map((event) => Math.max(event.start, from));
      const x = own.map((event, at) => Math.max(Math.min(event.start + event.length, to) - base[at], pixel / 2));
      const fit = (event, at) => {
        const room = Math.floor(x[at] / pixel / 7) - 1;
        if (room < 5 || kind === "wait") return "";
        return literal(event.name.length > room ? `${event.name.slice(0, room - 1)}\u2026` : event.name);
      };
      return {
        type: "bar", orientation: "h", name: label, yaxis: "y2", base, x, width: kind === "wait" ? 0.4 : 0.9,
        y: own.map((event) => event.lane.top + event.level + (kind === "wait" ? 0.88 : 0.5)),
        marker: {
          color: colour, pattern: hatched(colour, pattern ?? ""),
          line: { color: themed("paper"), width: x.map((length) => (length > 4 * pixel ? 0.7 : 0)) },
        },
        text: own.map(fit), textposition: "inside", insidetextanchor: "start", textangle: 0, constraintext: "none",
        textfont: { size: 11, color: kind === "kernel" ? "#ffffff" : "#000000" },
        hovertext: own.map((event) => describe(event).map(literal).join("<br>")), hoverinfo: "text",
      };
    }).filter((trace) => trace.x.length);
  }

  // From the late rank, at the moment that it arrived, to the end of the wait.
  arrows(events, from, to) {
    const [x, y] = [[], []];
    const long = events.filter((event) => event.kind === "wait" && event.length > (to - from) / 25);
    for (const wait of long.slice(0, MOST_ARROWS)) {
      const late = this.find(wait.late, wait.lane.name);
      if (!late) continue;
      x.push(wait.start + wait.length, wait.start + wait.length, null);
      y.push(late.top + 0.5, wait.lane.top + 0.88, null);
    }
    return x.length ? [{
      type: "scatter", mode: "lines+markers", name: "the late rank arrives", yaxis: "y2", x, y, hoverinfo: "skip",
      line: { color: themed("ink"), width: 1 }, marker: { size: x.map((_, at) => (at % 3 ? 0 : 8)), symbol: "diamond", opacity: 1 },
    }] : [];
  }

  axis(late) {
    const label = (lane) => {
      const rank = `<b>${late.includes(lane.rank) ? "late: " : ""}rank ${lane.rank}</b>`;
      return `${this.lanes.find((first) => first.rank === lane.rank) === lane ? rank : ""} ${lane.name}`;
    };
    return {
      range: [this.height, -0.3], showgrid: false,
      tickvals: this.lanes.map((lane) => lane.top + 0.5), ticktext: this.lanes.map(label),
    };
  }

  // From the top of a rank's lanes to their bottom.
  extent(rank) {
    const own = this.lanes.filter((lane) => lane.rank === rank);
    return own.length ? [own[0].top - 0.15, own.at(-1).top + own.at(-1).levels + 0.15] : null;
  }
}

function describe({ name, kind, lane, start, length, bytes }) {
  const facts = `${duration(length)} from ${moment(start, length / 10)}${bytes > 0 ? `, ${size(bytes)}` : ""}`;
  return [name, kind === "wait" ? `rank ${lane.rank}` : `${KINDS[kind].label} on rank ${lane.rank}`, facts];
}
