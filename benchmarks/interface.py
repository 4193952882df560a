"""How reading a table, and zooming the interactive tree, scale with size.

`python -m benchmarks.interface`. The page needs chromium, chromedriver and the `test` extra.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

from jaxelm import formats, plot

ZOOM = """const done = arguments[0], times = [];
function frame(now) {
  times.push(now);
  if (times.length > 120) return done(times);
  const box = svg.getBoundingClientRect(), deltaY = times.length <= 60 ? -40 : 40;
  const at = { clientX: box.width / 2, clientY: box.top + box.height / 2 };
  svg.dispatchEvent(new WheelEvent("wheel", { deltaY, ...at }));
  requestAnimationFrame(frame);
}
requestAnimationFrame(frame);"""


def table_seconds(folder, rows, subtotals):
    """The least of three readings. With `subtotals`, one follows every nine rows."""
    values, lines = np.random.default_rng(0).integers(10**7, size=(rows // 10, 9, 4)), ["s,a,b,c,d"]
    for group in values:
        lines += [f"x,{','.join(map(str, row))}" for row in group]
        lines.append(f"{'Total' if subtotals else 'x'},{','.join(map(str, group.sum(axis=0)))}")
    (folder / "t.csv").write_text("\n".join(lines))
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        table = formats.read_table(folder / "t.csv")
        seconds.append(time.perf_counter() - began)
    assert len(table) == rows - subtotals * rows // 10
    return min(seconds)


def frame_times(folder, minima):
    """In milliseconds, while a random tree is zoomed in and out."""
    from selenium import webdriver

    rng = np.random.default_rng(0)
    energies, later = np.sort(rng.normal(size=minima)), np.arange(1, minima)
    passes = zip(energies[1:] + rng.exponential(size=minima - 1), later, strict=True)
    (folder / "min.data").write_text("".join(f"{k} {e}\n" for k, e in enumerate(energies)))
    (folder / "ts.data").write_text("".join(f"{rng.integers(k)} {k} {e}\n" for e, k in passes))
    plot.interactive(formats.read_topsearch(folder)).save(folder / "tree.html")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "disable-gpu", "window-size=1200,800", "disable-background-networking"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get((folder / "tree.html").as_uri())
        time.sleep(2)  # The browser's own start is no part of it.
        return np.diff(browser.execute_async_script(ZOOM))


def main():
    with tempfile.TemporaryDirectory() as name:
        for subtotals in (False, True):
            few, many = (table_seconds(Path(name), rows, subtotals) for rows in (20_000, 200_000))
            kind = "with subtotals" if subtotals else "plain"
            print(f"{kind}: 20,000 rows {few:.2f} s, 200,000 rows {many:.2f} s: {many / few:.1f}x")
        for minima in (100, 10_000):
            median, slow = np.quantile(frame_times(Path(name), minima), [0.5, 0.95])
            print(f"{minima:,} minima: a frame takes {median:.0f} ms, and 95% under {slow:.0f} ms")


if __name__ == "__main__":
    main()
