// Numbers as the rest of the report writes them, and small helpers for elements.

function scaled(value, units) {
  let step = 0;
  for (; Math.abs(value) >= 999.5 && step < units.length - 1; step++) value /= 1000;
  const decimals = step === 0 || Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[step]}`;
}

const duration = (ns) => scaled(ns, ["ns", "us", "ms", "s"]);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);
const count = (number) => number.toLocaleString("en-US");
const byId = (id) => document.getElementById(id);

// A point in time, with the digits to tell it from one that is `step` away.
function moment(ns, step) {
  if (!ns) return "0";
  const power = ns >= 1e9 ? 3 : ns >= 1e6 ? 2 : ns >= 1e3 ? 1 : 0;
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(Math.max(step, 1))));
  return `${(ns / 1000 ** power).toFixed(decimals)} ${["ns", "us", "ms", "s"][power]}`;
}

function rankRange(first, width, jobSize) {
  const last = Math.min(first + width, jobSize) - 1;
  return last > first ? `ranks ${first}-${last}` : `rank ${first}`;
}

// Plotly reads tags in its labels.
const literal = (name) => name.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function element(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}
