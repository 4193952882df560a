// A minimum of a Gaussian mixture: ellipses at two standard deviations, or curves, over the data.
const PICTURE = { width: 300, height: 220, left: 44, bottom: 32 }, CURVE = 120;

function mixture(i) {
  const { data, names, colors, low, high, components } = map.mixture, flat = names.length === 1;
  const { width, height, left, bottom } = PICTURE, floor = height - bottom;
  const across = (x) => left + ((x - low[0]) / (high[0] - low[0])) * (width - left);
  const up = (y) => floor - ((y - low[1]) / (high[1] - low[1])) * (floor - 20);
  const frame = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "font-size": 10,
    "aria-label": `The components of minimum ${i}`, "stroke-linecap": "round" });
  const dots = data.map(([x, y]) => `M${across(x)} ${flat ? floor : up(y)}v${flat ? -5 : 0}`);
  frame.append(shape("path", { d: dots.join(""), stroke: "#888", "stroke-width": flat ? 0.5 : 2.5 }));
  const steps = [...Array(CURVE + 1).keys()].map((k) => k / CURVE);
  const peak = Math.max(...components[i].map(([weight, , spread]) => weight / spread));
  // The numbers after a component's mean are the Cholesky factor of its covariance.
  const ellipse = ([, x, y, a, , b, c]) => steps.map((step) => {
    const [u, v] = [2 * Math.cos(2 * Math.PI * step), 2 * Math.sin(2 * Math.PI * step)];
    return [across(x + a * u), up(y + b * u + c * v)];
  });
  const bell = ([weight, x, spread]) => steps.map((step) => {
    const z = 8 * step - 4, share = (weight / spread / peak) * Math.exp(-z * z / 2);
    return [across(x + z * spread), floor - share * (floor - 20)];
  });
  for (const [k, component] of components[i].entries()) {
    const d = `M${(flat ? bell : ellipse)(component).join("L")}`;
    frame.append(shape("path", { d, stroke: colors[k], fill: colors[k], "fill-opacity": 0.1 }));
  }
  frame.append(shape("path", { d: `M${left} 20V${floor}H${width}`, stroke: "#444", fill: "none" }));
  write(frame, `minimum ${i}`, width / 2, 12, "middle");
  write(frame, brief(low[0], 3), left, floor + 12, "start");
  write(frame, brief(high[0], 3), width, floor + 12, "end");
  write(frame, shortened(names[0], 45), (left + width) / 2, height - 6, "middle");
  if (flat) return frame;
  write(frame, brief(low[1], 3), left - 3, floor, "end");
  write(frame, brief(high[1], 3), left - 3, 26, "end");
  write(frame, shortened(names[1], 26), 12, floor / 2 + 10, "middle", -90);
  return frame;
}
