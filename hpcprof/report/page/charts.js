// The charts that stand still.

const PARTS = {
  outside: [COLOURS.blue, ""],
  device_wait: [COLOURS.green, ""],
  device_calls: [COLOURS.sky, ""],
  mpi_wait: [COLOURS.red, "/"],
  mpi_transfer: [COLOURS.orange, ""],
  mpi_setup: [COLOURS.grey, ""],
  mpi_unfinished: [COLOURS.purple, "x"],
  summarised: [COLOURS.yellow, "."],
  paused: [COLOURS.grey, "\\"],
};

function drawTime({ time, timeline, size: jobSize }) {
  const width = timeline.ranks_per_row;
  const firsts = time.rows.map((row) => row * width);
  const traces = time.parts.map(({ part, label, mean_ns }) => ({
    type: "bar", orientation: "h", name: label, x: mean_ns, y: firsts, width: width * (firsts.length > 40 ? 1 : 0.8),
    marker: { color: PARTS[part][0], line: { width: 0 }, pattern: hatched(...PARTS[part]) },
    hovertext: mean_ns.map((ns, at) => `${rankRange(firsts[at], width, jobSize)}<br>${label}: ${duration(ns)}`),
    hoverinfo: "text",
  }));
  const longest = largest(firsts.map((_, at) => time.parts.reduce((sum, part) => sum + part.mean_ns[at], 0)));
  return plot("time-chart", traces, {
    barmode: "stack", showlegend: true, height: 90 + Math.min(24 * firsts.length, 384),
    xaxis: axis(ticks(0, longest, moment)),
    yaxis: axis({
      title: { text: width > 1 ? `rank (means of ${width})` : "rank" }, autorange: "reversed", showgrid: false,
      ...ticks(0, jobSize - 1, String, 8),
    }),
  });
}

function drawMatrix({ matrix, size: jobSize }) {
  const width = matrix.ranks_per_group;
  const firsts = Array.from({ length: matrix.groups }, (_, group) => group * width);
  const [z, hovertext] = [null, ""].map((empty) => firsts.map(() => firsts.map(() => empty)));
  matrix.bytes.forEach((bytes, at) => {
    const [source, target] = [matrix.source[at], matrix.target[at]];
    z[source / width][target / width] = bytes;
    hovertext[source / width][target / width] =
      `${rankRange(source, width, jobSize)} to ${rankRange(target, width, jobSize)}<br>` +
      `${size(bytes)} in ${count(matrix.messages[at])} messages`;
  });
  const most = Math.max(largest(matrix.bytes), 1);
  const ranks = { showgrid: false, showline: true, mirror: true, ...ticks(0, jobSize - 1, String, 8) };
  const trace = {
    type: "heatmap", x: firsts, y: firsts, z, zmin: 0, zmax: most, hovertext, hoverinfo: "text", hoverongaps: false,
    colorscale: heatScale(), colorbar: { thickness: 12, outlinewidth: 0, ...ticks(0, most, size, 4) },
  };
  return plot("matrix-chart", [trace], {
    height: 420, title: { text: "Bytes in messages", font: { size: 14 } },
    xaxis: axis({ title: { text: "receiver" }, ...ranks }),
    yaxis: axis({ title: { text: "sender" }, autorange: "reversed", ...ranks }),
  });
}

function logAxis(title, values, label) {
  const [low, high] = [Math.floor(Math.log10(Math.min(...values))), Math.ceil(Math.log10(Math.max(...values)) + 1e-9)];
  const tickvals = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
  const ticktext = tickvals.map((value) => label(value).replace(/\.0+ /, " "));
  return axis({ type: "log", title: { text: title }, range: [low - 0.1, high + 0.1], tickvals, ticktext });
}

function drawBandwidth({ bandwidth }) {
  const symbols = ["circle", "square", "diamond", "triangle-up", "cross", "x", "star"];
  const colours = ["blue", "orange", "green", "purple", "sky", "red", "grey"];
  const rate = (bytes) => `${size(bytes)}/s`;
  const traces = bandwidth.map(({ label, points }, at) => ({
    type: "scatter", mode: "lines+markers", name: literal(label),
    x: points.map((point) => point[0]), y: points.map((point) => point[1]),
    marker: { symbol: symbols[at], size: 8, color: COLOURS[colours[at]] },
    hovertext: points.map(([x, y, n]) => `${literal(label)}<br>up to ${size(x)}: ${rate(y)}, ${count(n)} timed`),
    hoverinfo: "text",
  }));
  return plot("bandwidth-chart", traces, {
    height: 420, showlegend: true,
    xaxis: logAxis("size, up to", traces.flatMap((trace) => trace.x), size),
    yaxis: logAxis("bus bandwidth", traces.flatMap((trace) => trace.y), rate),
  });
}

function drawMemory({ timeline: { memory, bin_ns }, end_ns }) {
  const series = [["max", "blue", "solid"], ["mean", "orange", "dash"], ["min", "green", "dot"]];
  const traces = series.slice(0, memory.ranks > 1 ? 3 : 1).map(([name, colour, dash]) => {
    const y = [...memory[`${name}_bytes`], memory[`${name}_bytes`].at(-1)];
    return {
      type: "scatter", mode: "lines", name: `${name} over ranks`, x0: 0, dx: bin_ns, y,
      line: { shape: "hv", color: COLOURS[colour], dash },
      hovertext: y.map((bytes, at) => `${name} at ${moment(at * bin_ns, bin_ns)}: ${size(bytes)}`), hoverinfo: "text",
    };
  });
  return plot("memory-chart", traces, {
    height: 280,
    xaxis: axis({ range: [0, end_ns], ...ticks(0, end_ns, moment) }),
    yaxis: axis({
      title: { text: "peak on one device" }, rangemode: "tozero", ...ticks(0, largest(memory.max_bytes), size, 4),
    }),
  });
}
