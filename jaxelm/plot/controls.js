// Mouse, touch, keyboard and buttons.
const tip = element("tip"), framed = window.top !== window;
const NEAR = 24, SLIP = 6, STEP = 1.5, WHEEL = 600, PINCH = 150, LONGEST_NOTCH = 120, ROOMY = 40, LINE = 15;
const pointers = new Map();
let travelled = 0;

const on = (target, name, act) => target.addEventListener(name, act, { passive: false });

function pointer(event) {
  const box = svg.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function nearest([x, y]) {
  let found = null, least = NEAR;
  for (const i of shown) {
    const at = spot(i), gap = Math.hypot(at[0] - x, at[1] - y);
    if (gap < least && inView(at)) [found, least] = [i, gap];
  }
  return found;
}

function hover(event) {
  const i = nearest(pointer(event));
  tip.hidden = i === null;
  if (i === null) return;
  tip.textContent = describe(i);
  const fit = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tip.style.left = fit(event.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = fit(event.clientY, tip.offsetHeight, innerHeight);
}

// Choose a minimum that may be hidden, or out of view.
function visit(i, other) {
  if (!place.has(i)) {
    slider.value = 0;
    prune();
  }
  choose(i, other);
  const [x, y] = spot(i);
  if (!inView([x, y])) pan(LEFT + width / 2 - x, MARGIN + height / 2 - y);
}

on(svg, "wheel", (event) => {
  const pinching = event.ctrlKey || event.metaKey;
  if (framed && !pinching) return; // The notebook scrolls.
  event.preventDefault();
  tip.hidden = true;
  const pixels = event.deltaY * [1, 40, height][event.deltaMode];
  const notch = LONGEST_NOTCH / WHEEL, turn = pixels / (pinching ? PINCH : WHEEL);
  zoom(Math.exp(Math.min(Math.max(turn, -notch), notch)), ...pointer(event));
});
on(svg, "pointerdown", (event) => {
  if (event.button) return;
  travelled = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, pointer(event));
  svg.setPointerCapture(event.pointerId);
  tip.hidden = true;
});
on(svg, "pointermove", (event) => {
  const from = pointers.get(event.pointerId), to = pointer(event);
  if (!from) return hover(event);
  const other = [...pointers.values()].find((at) => at !== from);
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  pointers.set(event.pointerId, to);
  travelled += apart(from, to);
  pan((to[0] - from[0]) / pointers.size, (to[1] - from[1]) / pointers.size);
  if (!other) return;
  const middle = [(to[0] + other[0]) / 2, (to[1] + other[1]) / 2];
  zoom((apart(from, other) + 1) / (apart(to, other) + 1), ...middle);
});
on(svg, "pointerup", (event) => pointers.delete(event.pointerId));
// A tap ends with its click. If the details opened sooner, that click could land on their buttons.
on(svg, "click", (event) => {
  if (travelled >= SLIP) return;
  const i = nearest(pointer(event));
  // The second click of two may miss, since the details have moved the tree.
  if (event.detail < 2 || i !== null) choose(i, i === current ? kept : current);
});
on(svg, "pointercancel", (event) => pointers.delete(event.pointerId));
on(svg, "pointerleave", () => { tip.hidden = true; });
on(svg, "dblclick", (event) => closer(1 / STEP, pointer(event)));

// About the chosen minimum, if that is in view.
function closer(factor, otherwise = []) {
  zoom(factor, ...(current !== null && inView(spot(current)) ? spot(current) : otherwise));
}

function key(event) {
  const go = (next) => visit(current === null ? 0 : next() ?? current, kept);
  const moves = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
  if (event.shiftKey && event.key in moves) return () => pan(...moves[event.key].map((k) => k * ROOMY));
  return {
    ArrowLeft: () => go(() => shown[place.get(current) - 1]),
    ArrowRight: () => go(() => shown[place.get(current) + 1]),
    ArrowDown: () => go(() => map.joins[current]),
    Enter: () => visit(current ?? 0, current),
    "+": () => closer(1 / STEP),
    "=": () => closer(1 / STEP),
    "-": () => closer(STEP),
    Home: showWhole,
  }[event.key];
}

on(svg, "keydown", (event) => {
  const act = event.ctrlKey || event.metaKey || event.altKey ? null : key(event);
  if (!act) return;
  event.preventDefault();
  act();
});

on(document, "keydown", (event) => event.key === "Escape" && choose(null));

on(element("search"), "keydown", (event) => {
  if (event.key !== "Enter") return;
  const found = find(event.target.value);
  if (found === null) return say(`No minimum has the number or label “${event.target.value}”.`);
  visit(found, current);
  zoom(Math.min(1, ROOMY / view.width), ...spot(found));
});

function picture() {
  draw();
  const copy = svg.cloneNode(true), { width, height } = svg.viewBox.baseVal;
  for (const name of ["tabindex", "role", "style"]) copy.removeAttribute(name);
  const letters = Math.floor((width - 12) / (1.1 * LETTER));
  const wrapped = (text) => text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|.{${letters}}`, "gsu")) ?? [];
  const title = wrapped(document.querySelector("h1").textContent), lines = [...title, ...wrapped(verdict())];
  const above = LINE * lines.length + LINE / 2, heading = shape("g", { fill: "#222" });
  heading.append(shape("rect", { y: -above, width, height: above, fill: "#fff" }));
  lines.forEach((line, k) => write(heading, line, 6, LINE * (k + 1) - above, "start"));
  [...heading.children].slice(1, 1 + title.length).forEach((node) => node.setAttribute("font-weight", "bold"));
  copy.append(heading);
  copy.setAttribute("viewBox", `0 ${-above} ${width} ${height + above}`);
  copy.setAttribute("width", width);
  copy.setAttribute("height", height + above);
  // XML has no place for control characters, which a label may hold.
  const text = new XMLSerializer().serializeToString(copy).replace(/[\0-\b\v\f\x0e-\x1f]/g, " ");
  return new Blob([text], { type: "image/svg+xml" });
}

function download(blob, name) {
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name }).click();
}

async function savePng() {
  const image = new Image(), canvas = document.createElement("canvas"), SHARPNESS = 3;
  image.src = `data:image/svg+xml,${encodeURIComponent(await picture().text())}`;
  await image.decode();
  [canvas.width, canvas.height] = [SHARPNESS * image.width, SHARPNESS * image.height];
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((blob) => download(blob, "tree.png"));
}

function copy() {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", details(true) || element("panel").innerText);
    event.preventDefault();
  };
  getSelection().selectAllChildren(element("details"));
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy"); // A notebook's frame is denied the newer way.
}

const buttons = {
  closer: () => closer(1 / STEP),
  further: () => closer(STEP),
  reset: showWhole,
  heaviest: listHeaviest,
  "save-svg": () => download(picture(), "tree.svg"),
  "save-png": savePng,
  copy,
  close: () => choose(null),
};
for (const [id, act] of Object.entries(buttons)) on(element(id), "click", act);
on(slider, "input", prune);
on(window, "pageshow", prune);
svg.style.touchAction = framed ? "pan-y" : "none";
if (map.id) element("search").placeholder = "Id, #number or label";
prune();
draw();
// A notebook's frame may get its size only after this script has run.
new ResizeObserver(redraw).observe(svg);
