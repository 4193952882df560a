// The view of the tree, and its drawing.
const element = (id) => document.getElementById(id);
const map = JSON.parse(element("contents").textContent);
const svg = element("tree"), texts = element("texts"), slider = element("depth");
const LEFT = 72, MARGIN = 24, FOOT = 24, LETTER = 6, DASH = 4, CLOSEST = 1e-6, FARTHEST = 2;
const CROWDED = 0.5; // With fewer pixels to a leaf, dots cannot be seen, and are slow to draw.
const VERIFIED = 2, STANDINGS = ["upper bound", "settled upper bound", "verified saddle"];
const SPACIOUS = 22; // With more, each has a label.
const ALL_MASS = 36, SEEN = 1.5, HEAVY = 0.05; // Two radii in pixels, and a share that gets a label.
const MEANINGS = {
  masses: "circles: mass", vouched: "green: vouched for", hollow: "hollow: not vouched for",
  bounds: "dashed: upper bound", settled: "dotted: settled bound", exits: "▲ joins higher",
};
const depth = map.energy.map((energy, i) => (map.barrier[i] ?? Infinity) - energy);
// The slider moves evenly through the depths that occur, whatever their scale.
const depths = depth.filter(Number.isFinite).sort((a, b) => a - b);
// `current` is the minimum whose details are shown, and `kept` the one that it is compared with.
let shown, place, shares, heaviest, view, whole;
let width = 1, height = 1, current = null, kept = null, due = false;

const brief = (value, digits = 7) => String(Number(value.toPrecision(digits)));
const mass = (i) => shares.mass.get(i).share;
const percent = (share) => `${brief(100 * share, 2)}%`;
const shortened = (text, most) =>
  [...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;
const toX = (x) => LEFT + ((x - view.x) / view.width) * width;
const toY = (energy) => MARGIN + (1 - (energy - view.y) / view.height) * height;
const spot = (i) => [toX(place.get(i)), toY(map.energy[i])];
const inView = ([x, y]) => x >= LEFT && x <= LEFT + width && y >= 0 && y <= MARGIN + height;

// Each shown minimum's share and its error, with those of the hidden basins that spill into it.
function gathered(name) {
  const heirs = new Map(shown.map((i) => [i, i]));
  const sums = new Map(shown.map((i) => [i, { share: 0, variance: 0, count: 0 }]));
  let whole = 0;
  for (const [i, share] of map[name].entries()) {
    const way = [i];
    while (way.at(-1) >= 0 && !heirs.has(way.at(-1))) way.push(map.heir[way.at(-1)]);
    const heir = heirs.get(way.at(-1)) ?? -1, variance = (map[`${name}_error`][i] ?? NaN) ** 2;
    for (const k of way) heirs.set(k, heir);
    whole += variance;
    if (heir < 0) continue;
    const sum = sums.get(heir);
    [sum.share, sum.variance] = [sum.share + (share ?? NaN), sum.variance + variance];
    sum.count++;
  }
  // Shares sum to 1, so a sum of many is as well known as all the others are.
  for (const sum of sums.values()) {
    const others = sum.count > 1 ? Math.max(whole - sum.variance, 0) : Infinity;
    sum.error = Math.sqrt(Math.min(sum.variance, others));
  }
  return sums;
}

// A view that has been moved keeps its energies, and a minimum keeps its place in it.
function prune() {
  const moved = view && Object.keys(view).some((key) => view[key] !== whole[key]);
  const before = { place, width: whole?.width };
  const rank = Math.ceil((slider.value / slider.max) * depths.length);
  const least = rank === 0 ? 0 : depths[rank] ?? Infinity;
  shown = map.order.filter((i) => depth[i] >= least);
  place = new Map(shown.map((i, k) => [i, k]));
  shares = { mass: gathered("mass"), volume: gathered("volume") };
  const reach = (i) => (map.barrier[i] ?? Infinity) <= map.top ? map.barrier[i] : map.energy[i];
  const span = shown.reduce((high, i) => Math.max(high, reach(i)), -Infinity) - map.energy[0] || 1;
  whole = { x: -0.7, width: shown.length + 0.4, y: map.energy[0] - 0.04 * span, height: 1.1 * span };
  heaviest = shown.filter((i) => mass(i) > 0).sort((a, b) => mass(b) - mass(a));
  element("heaviest").hidden = !heaviest.length;
  if (moved) follow(before);
  else view = { ...whole };
  const limit = Number.isFinite(least) ? brief(least, 3) : "any depth";
  element("status").textContent = `${limit}: ${shown.length} of ${depth.length} minima`;
  element("verdict").textContent = verdict();
  choose(place.has(current) ? current : null, place.has(kept) ? kept : null);
}

function follow(before) {
  const share = (i) => (before.place.get(i) - view.x) / view.width;
  const gap = (i) => (i === current ? -1 : Math.abs(share(i) - 0.5));
  const anchor = shown.filter((i) => before.place.has(i)).reduce((a, b) => (gap(b) < gap(a) ? b : a));
  const at = share(anchor);
  view.width *= whole.width / before.width;
  view.x = place.get(anchor) - at * view.width;
}

function showWhole() {
  view = { ...whole };
  redraw();
}

// A factor below 1 comes closer to the point (x, y), in pixels.
function zoom(wanted, x = LEFT + width / 2, y = MARGIN + height / 2) {
  const size = view.width / whole.width;
  const factor = Math.min(Math.max(wanted, CLOSEST / size), FARTHEST / size);
  view.x += ((1 - factor) * view.width * (x - LEFT)) / width;
  view.y += (1 - factor) * view.height * (1 - (y - MARGIN) / height);
  view.width *= factor;
  view.height *= factor;
  redraw();
}

function pan(right, down) {
  view.x -= (right / width) * view.width;
  view.y += (down / height) * view.height;
  redraw();
}

// Many events may come between two frames.
function redraw() {
  if (!due) requestAnimationFrame(draw);
  due = true;
}

function shape(name, attributes) {
  const node = document.createElementNS(svg.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  return node;
}

function write(parent, text, x, y, anchor, turn = 0) {
  const transform = `translate(${x} ${y}) rotate(${turn})`;
  parent.appendChild(shape("text", { transform, "text-anchor": anchor })).textContent = text;
}

function drawAxis() {
  const power = 10 ** Math.floor(Math.log10(view.height / 6));
  const step = power * [1, 2, 5, 10].find((k) => k * power >= view.height / 8);
  let grid = "";
  for (let k = 0; k < 10; k++) {
    const energy = (Math.ceil(view.y / step) + k) * step, y = toY(energy);
    if (y < MARGIN) break;
    grid += `M${LEFT} ${y}h${width}`;
    write(texts, brief(energy, 10), LEFT - 6, y + 4, "end");
  }
  element("grid").setAttribute("d", grid);
  write(texts, "Energy", LEFT - 6, 12, "end");
}

// Lines of one direction, by the half pixel in which they lie. Those that overlap are drawn once.
class Lines {
  spans = new Map();

  add(at, a, b) {
    const key = Math.round(2 * at) / 2;
    if (!this.spans.has(key)) this.spans.set(key, []);
    this.spans.get(key).push([Math.round(2 * Math.min(a, b)) / 2, Math.round(2 * Math.max(a, b)) / 2]);
  }

  path(stroke) {
    let text = "";
    for (const [at, spans] of this.spans) {
      let [from, to] = spans.sort((a, b) => a[0] - b[0])[0];
      for (const span of spans) {
        if (span[0] > to) [text, from] = [text + stroke(at, from, to), span[0]];
        to = Math.max(to, span[1]);
      }
      text += stroke(at, from, to);
    }
    return text;
  }
}

// Dashes lie on one grid, so that neighbouring lines cannot fill each other's gaps.
const dashed = (dash) => (y, from, to) => {
  let text = "";
  for (let x = from - (from % (2 * dash)); x < to; x += 2 * dash) {
    if (x + dash > from) text += `M${Math.max(x, from)} ${y}H${Math.min(x + dash, to)}`;
  }
  return text;
};

const circle = (i, r) => `M${spot(i)}m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const radius = (i) => Math.min(ALL_MASS, height / 8) * Math.sqrt(mass(i) || 0);

// It covers the energies that are vouched for, if some minima lie above them.
function band(bottom) {
  if (!map.vouched || shown.every((i) => i < map.vouched)) return "";
  const y = Math.max(toY(map.upTo), 0);
  return y < bottom ? `M${LEFT} ${y}h${width}V${bottom}H${LEFT}z` : "";
}

const nameOf = (i, letters) => shortened(map.label?.[i] ?? "", letters) || i;

// In a crowd only the chosen and the heavy minima get labels, as far as those do not overlap.
function labelFew() {
  const taken = [];
  for (const i of new Set([...chosen(), ...heaviest.filter((k) => mass(k) >= HEAVY)])) {
    const [x, y] = spot(i), text = `${nameOf(i, 30)}${mass(i) >= HEAVY ? `: ${percent(mass(i))}` : ""}`;
    const half = (LETTER * text.length) / 2;
    const meets = (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 12;
    if (!inView([x, y]) || taken.some(meets)) continue;
    taken.push({ x, y, half });
    write(texts, text, x, y + 20, "middle");
  }
}

function draw() {
  due = false;
  const box = svg.getBoundingClientRect();
  if (!box.width || !box.height) return;
  svg.setAttribute("viewBox", `0 0 ${box.width} ${box.height}`);
  [width, height] = [box.width - LEFT - MARGIN, box.height - 2 * MARGIN - FOOT];
  texts.replaceChildren();
  drawAxis();
  const stems = new Lines(), joins = STANDINGS.map(() => new Lines());
  const leaves = new Set(), hollow = new Set(), exits = new Set(), spacing = width / view.width;
  const clampX = (x) => Math.min(Math.max(x, LEFT), box.width);
  const clampY = (y) => Math.min(Math.max(y, 0), box.height);
  for (const i of shown) {
    const [x, y] = spot(i), joined = map.joins[i] !== null;
    const up = joined ? toY(map.barrier[i]) : toY(whole.y + whole.height);
    if (joined && up === clampY(up)) {
      const [from, to] = [clampX(x), clampX(toX(place.get(map.joins[i])))];
      if (from !== to) joins[map.standing[i]].add(up, from, to);
    }
    if (x !== clampX(x) || y < 0) continue;
    stems.add(x, clampY(y), clampY(up));
    if (joined && up < 0 && map.barrier[i] > map.top) exits.add(`M${Math.round(x)} 0l4 7h-8z`);
    if (y > box.height) continue;
    const dot = spacing > CROWDED && `M${Math.round(x * 2) / 2} ${Math.round(y * 2) / 2}h0`;
    if (dot) leaves.add(dot);
    if (dot && !map.imported && i >= map.vouched) hollow.add(dot);
    if (spacing <= SPACIOUS) continue;
    const letters = i === current || i === kept ? 30 : Math.floor(spacing / LETTER);
    write(texts, nameOf(i, letters), x, y + 20, "middle");
  }
  if (spacing <= SPACIOUS) labelFew();
  const circles = heaviest.filter((i) => radius(i) > SEEN && inView(spot(i)));
  const paths = {
    vouched: band(box.height - FOOT),
    masses: circles.map((i) => circle(i, radius(i))).join(""),
    lines: stems.path((x, a, b) => `M${x} ${a}V${b}`) + joins[VERIFIED].path((y, a, b) => `M${a} ${y}H${b}`),
    bounds: joins[0].path(dashed(DASH)),
    settled: joins[1].path(dashed(DASH / 2)),
    hollow: [...hollow].join(""),
    leaves: [...leaves].join(""),
    exits: [...exits].join(""),
    rings: [current, kept].filter((i) => i !== null && inView(spot(i))).map((i) => circle(i, 7)).join(""),
  };
  for (const [id, path] of Object.entries(paths)) element(id).setAttribute("d", path);
  const weight = Math.min(1.4, Math.max(0.3, spacing / 4));
  element("lines").setAttribute("stroke-width", weight);
  element("lines").setAttribute("stroke-linecap", spacing > CROWDED ? "round" : "butt");
  for (const id of ["bounds", "settled"]) element(id).setAttribute("stroke-width", Math.max(weight, 1));
  element("hollow").setAttribute("stroke-width", 3 * weight);
  element("leaves").setAttribute("stroke-width", 5 * weight);
  const key = Object.keys(MEANINGS).filter((id) => paths[id]).map((id) => MEANINGS[id]);
  const rows = key.join("; ").length * LETTER < box.width ? [key] : [key.slice(3), key.slice(0, 3)];
  for (const [k, row] of rows.entries()) {
    write(texts, row.join("; "), box.width - 6, box.height - 3 - 11 * k, "end");
  }
}
