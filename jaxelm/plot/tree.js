"use strict";
const element = (id) => document.getElementById(id);
const map = JSON.parse(element("contents").textContent);
const svg = element("tree"), tip = element("tip"), slider = element("depth");
const LEFT = 80, MARGIN = 24;
const depth = map.energy.map((energy, i) => (map.barrier[i] ?? Infinity) - energy);
// The slider moves evenly through the depths that occur, whatever their scale.
const depths = depth.filter(Number.isFinite).sort((a, b) => a - b);
let shown, place, view, whole, width, height, grip;

const brief = (value, digits = 7) => String(Number(value.toPrecision(digits)));
const toX = (x) => LEFT + ((x - view.x) / view.width) * width;
const toY = (energy) => MARGIN + (1 - (energy - view.y) / view.height) * height;

function prune() {
  const rank = Math.ceil((slider.value / slider.max) * depths.length);
  const least = rank === 0 ? 0 : depths[rank] ?? Infinity;
  shown = map.order.filter((i) => depth[i] >= least);
  place = new Map(shown.map((i, k) => [i, k]));
  const top = shown.reduce((high, i) => Math.max(high, map.barrier[i] ?? map.energy[i]), -Infinity);
  const span = top - map.energy[0] || 1;
  whole = { x: -0.7, width: shown.length + 0.4, y: map.energy[0] - 0.04 * span, height: 1.1 * span };
  const limit = Number.isFinite(least) ? brief(least, 3) : "any depth";
  element("status").textContent = `${limit}: ${shown.length} of ${depth.length} minima`;
  reset();
}

function reset() {
  view = { ...whole };
  draw();
}

function write(text, x, y, anchor, turned) {
  const node = document.createElementNS(svg.namespaceURI, "text");
  node.setAttribute("transform", `translate(${x} ${y}) rotate(${turned ? -90 : 0})`);
  node.setAttribute("text-anchor", anchor);
  node.textContent = text;
  element("texts").append(node);
}

function drawAxis() {
  const power = 10 ** Math.floor(Math.log10(view.height / 6));
  const step = power * [1, 2, 5, 10].find((k) => k * power >= view.height / 8);
  let grid = "";
  for (let k = 0; k < 10; k++) {
    const energy = (Math.ceil(view.y / step) + k) * step, y = toY(energy);
    if (y < MARGIN) break;
    grid += `M${LEFT} ${y}h${width}`;
    write(brief(energy, 10), LEFT - 8, y + 4, "end");
  }
  element("grid").setAttribute("d", grid);
  write("Energy", 14, MARGIN + height / 2, "middle", true);
}

function draw() {
  const box = svg.getBoundingClientRect();
  [width, height] = [box.width - LEFT - MARGIN, box.height - 2 * MARGIN];
  element("texts").replaceChildren();
  drawAxis();
  const paths = { lines: [], bounds: [], leaves: [] }, spacing = width / view.width;
  const clampX = (x) => Math.min(Math.max(x, LEFT), box.width + 9).toFixed(1);
  const clampY = (y) => Math.min(Math.max(y, -9), box.height + 9).toFixed(1);
  for (const i of shown) {
    const x = toX(place.get(i)), y = clampY(toY(map.energy[i])), joined = map.joins[i] !== null;
    const up = clampY(toY(joined ? map.barrier[i] : whole.y + whole.height));
    if (joined) {
      const across = `M${clampX(x)} ${up}H${clampX(toX(place.get(map.joins[i])))}`;
      paths[map.verified[i] ? "lines" : "bounds"].push(across);
    }
    if (x < LEFT || x > box.width) continue;
    paths.lines.push(`M${clampX(x)} ${y}V${up}`);
    paths.leaves.push(`M${clampX(x)} ${y}h0`);
    if (spacing > 22) write(map.label?.[i].slice(0, spacing / 6) || i, x, Number(y) + 16, "middle");
  }
  const weight = Math.min(1.4, Math.max(0.3, spacing / 4));
  for (const [id, parts] of Object.entries(paths)) {
    element(id).setAttribute("d", parts.join(""));
    element(id).setAttribute("stroke-width", id === "leaves" ? 5 * weight : weight);
  }
  hide();
}

function describe(i) {
  const error = (value) => value === null ? "" : ` ± ${brief(value, 2)}`;
  const share = (name) => map[name][i] === null ? `${name} unknown`
    : `${name} ${brief(map[name][i], 3)}${error(map[`${name}_error`][i])}`;
  const join = map.joins[i] === null ? (i ? "no known path to a lower one" : "the lowest")
    : `joins ${map.joins[i]} at ${map.verified[i] ? "" : "≤ "}${brief(map.barrier[i])}`;
  const lines = [`minimum ${i}`, map.label?.[i], `energy ${brief(map.energy[i], 9)}`, join];
  const mass = share("mass") + (map.caveat && map.mass[i] !== null ? ` (${map.caveat})` : "");
  return [...lines, mass, share("volume"), map.point[i]].filter(Boolean).join("\n");
}

function hide() {
  tip.hidden = true;
  element("ring").setAttribute("r", 0);
}

function pointer(event) {
  const box = svg.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function hover(event) {
  const [x, y] = pointer(event);
  let nearest = null, least = 20;
  for (const i of shown) {
    const gap = Math.hypot(toX(place.get(i)) - x, toY(map.energy[i]) - y);
    if (gap < least) [nearest, least] = [i, gap];
  }
  if (nearest === null) return hide();
  const ring = { cx: toX(place.get(nearest)), cy: toY(map.energy[nearest]), r: 7 };
  for (const [name, value] of Object.entries(ring)) element("ring").setAttribute(name, value);
  tip.textContent = describe(nearest);
  tip.hidden = false;
  const fit = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tip.style.left = fit(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = fit(event.clientY, tip.offsetHeight, innerHeight);
}

svg.addEventListener("wheel", (event) => {
  event.preventDefault();
  const [x, y] = pointer(event), size = view.width / whole.width;
  const factor = Math.min(Math.max(Math.exp(Math.sign(event.deltaY) / 4), 1e-6 / size), 2 / size);
  view.x += ((1 - factor) * view.width * (x - LEFT)) / width;
  view.y += (1 - factor) * view.height * (1 - (y - MARGIN) / height);
  view.width *= factor;
  view.height *= factor;
  draw();
}, { passive: false });
svg.addEventListener("pointerdown", (event) => { grip = pointer(event); hover(event); });
svg.addEventListener("pointermove", (event) => {
  if (!event.buttons || !grip) return hover(event);
  const [x, y] = pointer(event);
  view.x -= ((x - grip[0]) / width) * view.width;
  view.y += ((y - grip[1]) / height) * view.height;
  grip = [x, y];
  draw();
});
svg.addEventListener("pointerleave", () => { grip = null; hide(); });
svg.addEventListener("dblclick", reset);
element("reset").addEventListener("click", reset);
slider.addEventListener("input", prune);
prune();
// A notebook's frame may get its size only after this script has run.
new ResizeObserver(draw).observe(svg);
