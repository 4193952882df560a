// What the page says in words.
const LISTED = 10;

function verdict() {
  const vouched = shown.filter((i) => i < map.vouched).length;
  const all = shown.length === 1 ? "the 1 minimum drawn" : `the ${shown.length} minima drawn`;
  let text = `Converged for the lowest ${vouched} of ${all}.`;
  if (vouched === shown.length) text = `Converged for ${all}.`;
  if (!vouched) text = map.imported ? "Imported, and not checked." : "Not converged.";
  return map.mass[0] === null ? text : `${text} ${map.weighed}`;
}

const barrier = (height, standing) =>
  `${standing === VERIFIED ? "" : "≤ "}${height} (${STANDINGS[standing]})`;

// With `every`, numbers have all their digits.
function describe(i, every = false) {
  const number = (value, digits) => (every ? String(value) : brief(value, digits));
  const error = (value) => Number.isNaN(value) ? "" : ` ± ${brief(value, 2)}`;
  const share = (name) => map[name][i] === null ? `${name} unknown`
    : `${name} ${number(shares[name].get(i).share, 3)}${error(shares[name].get(i).error)}`;
  const hidden = shares.mass.get(i).count - 1;
  const join = map.joins[i] === null ? (i ? "no known path to a lower one" : "the lowest")
    : `joins ${map.joins[i]} at ${barrier(number(map.barrier[i], map.digits), map.standing[i])}`;
  const mass = share("mass") + (map.caveat && map.mass[i] !== null ? ` (${map.caveat})` : "");
  const name = `minimum ${i}${map.id ? `, id ${map.id[i]} in its database` : ""}`;
  const doubt = !map.imported && i >= map.vouched && "not vouched for";
  const lines = [name, map.label?.[i], doubt, `energy ${number(map.energy[i], map.digits)}`, join];
  const included = hidden && `with ${hidden} hidden basin${hidden > 1 ? "s" : ""}`;
  return [...lines, mass, share("volume"), included].filter(Boolean).join("\n");
}

// Each minimum joins a lower one, so the ways from two of them meet unless no path is known.
function compare(a, b, every = false) {
  let [i, j] = [a, b], top = -Infinity, standing = VERIFIED;
  while (i !== j) {
    [i, j] = [Math.max(i, j), Math.min(i, j)];
    if (map.joins[i] === null) return `no known path between ${a} and ${b}`;
    if (map.barrier[i] > top) standing = VERIFIED;
    if (map.barrier[i] >= top) standing = Math.min(standing, map.standing[i]);
    [top, i] = [Math.max(top, map.barrier[i]), map.joins[i]];
  }
  const climbs = [a, b].map((k) => `${brief(top - map.energy[k], 4)} above ${k}`).join(", ");
  const height = every ? top : brief(top, map.digits);
  return `barrier between ${a} and ${b}: ${barrier(height, standing)}\n${climbs}`;
}

// Each entry is rounded to its own power of ten. A matrix has a line for each row.
function rounded(value, power, every) {
  if (!Array.isArray(value)) {
    const exact = every || power === null || value === null;
    return exact ? value : brief(Math.round(value / 10 ** power) * 10 ** power, 15);
  }
  const entries = value.map((entry, k) => rounded(entry, power && power[k], every));
  return `[${entries.join(Array.isArray(value[0]) ? ",\n " : ", ")}]`;
}

function coordinates(i, every) {
  const lines = map.parts.map(({ name, values, powers }) => {
    if (i >= values.length) return `${name} is in the saved map`;
    const text = String(rounded(values[i], powers, every));
    return `${name}${text.includes("\n") ? "\n" : " "}${text}`;
  });
  return [`coordinates of ${i}`, ...lines].join("\n");
}

const chosen = () => [...new Set([current, kept])].filter((i) => i !== null);

function details(every) {
  const both = chosen(), between = both.length > 1 ? [compare(kept, current, every)] : [];
  const each = (text) => both.map((i) => text(i, every));
  return [...between, ...each(describe), ...each(coordinates)].join("\n\n");
}

function say(text, ...above) {
  const panel = element("panel"), focused = panel.contains(document.activeElement);
  element("details").textContent = text;
  element("above").replaceChildren(...above);
  panel.hidden = !text;
  panel.scrollTop = 0;
  if (focused && (panel.hidden || !panel.contains(document.activeElement))) svg.focus();
  element("tip").hidden = true;
  redraw();
}

function choose(minimum, other = null) {
  [current, kept] = [minimum, minimum === null ? null : other];
  say(details(false), ...(map.mixture ? chosen().map(mixture) : []));
}

function listHeaviest() {
  const rows = heaviest.slice(0, LISTED).map((i) => {
    const text = `${percent(mass(i))}: minimum ${i} at ${brief(map.energy[i], map.digits)}`;
    return Object.assign(document.createElement("button"), { textContent: text, onclick: () => visit(i) });
  });
  [current, kept] = [null, null];
  say(`The heaviest basins. ${map.weighed}`, ...rows);
  rows[0].focus();
}

// "#57" is the map's number, "id 57" a database's, and "57" either. The same text again finds the
// next minimum that fits it.
function find(text) {
  const wanted = text.trim().toLowerCase(), labels = (map.label ?? []).map((t) => t.toLowerCase());
  const [, mark, digits] = wanted.match(/^(#|id|)\s*(\d+)$/) ?? [];
  const numbered = [
    mark === "#" ? -1 : map.id?.indexOf(Number(digits)),
    mark === "id" ? -1 : Number(digits),
  ].filter((i) => i >= 0 && i < depth.length);
  const named = [...labels.keys()].filter((i) => wanted && labels[i].includes(wanted));
  named.sort((a, b) => (labels[b] === wanted) - (labels[a] === wanted));
  const hits = numbered.length ? numbered : named;
  return hits[(hits.indexOf(current) + 1) % hits.length] ?? null;
}
