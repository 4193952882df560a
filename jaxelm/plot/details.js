// What the page says in words.

function verdict() {
  const vouched = shown.filter((i) => i < map.vouched).length;
  const all = shown.length === 1 ? "the 1 minimum drawn" : `the ${shown.length} minima drawn`;
  let text = `Converged for the lowest ${vouched} of ${all}.`;
  if (vouched === shown.length) text = `Converged for ${all}.`;
  if (!vouched) text = map.imported ? "Imported, and not checked." : "Not converged.";
  return map.mass[0] === null ? text : `${text} ${map.weighed}`;
}

function describe(i, number) {
  const error = (value) => Number.isNaN(value) ? "" : ` ± ${brief(value, 2)}`;
  const share = (name) => map[name][i] === null ? `${name} unknown`
    : `${name} ${number(shares[name].get(i).share)}${error(shares[name].get(i).error)}`;
  const hidden = shares.mass.get(i).count - 1;
  const join = map.joins[i] === null ? (i ? "no known path to a lower one" : "the lowest")
    : `joins ${map.joins[i]} at ${map.verified[i] ? "" : "≤ "}${number(map.barrier[i])}`;
  const mass = share("mass") + (map.caveat && map.mass[i] !== null ? ` (${map.caveat})` : "");
  const lines = [`minimum ${i}`, map.label?.[i], `energy ${number(map.energy[i])}`, join];
  const included = hidden && `with ${hidden} hidden basin${hidden > 1 ? "s" : ""}`;
  return [...lines, mass, share("volume"), included].filter(Boolean).join("\n");
}

// Each minimum joins a lower one, so the ways from two of them meet unless no path is known.
function compare(a, b) {
  let [i, j] = [a, b], top = -Infinity, verified = true;
  while (i !== j) {
    [i, j] = [Math.max(i, j), Math.min(i, j)];
    if (map.joins[i] === null) return `no known path between ${a} and ${b}`;
    if (map.barrier[i] >= top) verified = map.verified[i] && (verified || map.barrier[i] > top);
    [top, i] = [Math.max(top, map.barrier[i]), map.joins[i]];
  }
  const mark = verified ? "" : "≤ ";
  const climbs = [a, b].map((k) => `${mark}${brief(top - map.energy[k])} above ${k}`).join(", ");
  return `barrier between ${a} and ${b}: ${mark}${top}\n${climbs}`;
}

function say(text) {
  element("details").textContent = text;
  element("panel").hidden = !text;
  element("tip").hidden = true;
  redraw();
}

function choose(minimum, other = null) {
  [current, kept] = [minimum, minimum === null ? null : other];
  const both = [...new Set([current, kept])].filter((i) => i !== null);
  const point = (i) => `coordinates of ${i}\n${map.point[i] ?? "are in the saved map"}`;
  const texts = [...both.map((i) => describe(i, String)), ...both.map(point)];
  say([...(both.length > 1 ? [compare(kept, current)] : []), ...texts].join("\n\n"));
}

// The same text again finds the next label that holds it.
function find(text) {
  const wanted = text.trim().toLowerCase(), labels = (map.label ?? []).map((t) => t.toLowerCase());
  if (/^\d+$/.test(wanted) && Number(wanted) < depth.length) return Number(wanted);
  const hits = [...labels.keys()].filter((i) => wanted && labels[i].includes(wanted));
  if (hits.includes(current)) return hits.find((i) => i > current) ?? hits[0];
  return hits.find((i) => labels[i] === wanted) ?? hits[0] ?? null;
}
