import base64
import os
import re
import shutil
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from jaxelm import plot
from reference import cases
from tests import graphs

HOSTILE = "</script><script>document.title='run'</script><img src=x onerror=alert(1)> $x$ \"'"


LANDSCAPE = graphs.from_graph(
    [-9, -5.123456789012, -4, -1], [[0, 1], [1, 2], [0, 3]], [0, -3.5, 1], [True, True, False]
)
SCREENS = {"phone": (390, 760), "desktop": (1200, 800)}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync disable-dev-shm-usage window-size=1300,1000 "
    flags += "disable-features=IsolateSandboxedIframes disable-smooth-scrolling"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile = f"user-data-dir={tmp_path_factory.mktemp('profile')}"
    for flag in (*flags.split(), "host-resolver-rules=MAP * ~NOTFOUND", profile):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_network_conditions(offline=True, latency=0, throughput=0)
        yield opened


class Visit:
    """A page in the browser, as a file of its own or in a notebook's frame."""

    def __init__(self, browser, folder, page, screen="desktop", framed=False):
        self.browser, self.folder, self.framed = browser, folder, framed
        width, height = SCREENS[screen]
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        downloads = {"behavior": "allow", "downloadPath": str(folder)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        notebook = f'<body style="margin:0;height:3000px">{page._repr_html_()}'
        (folder / "t.html").write_text(notebook if framed else page.html, "utf-8-sig")
        browser.get((folder / "t.html").as_uri())
        if framed:
            browser.switch_to.frame(0)
        self.until(self.leaves)

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def until(self, condition):  # The browser lays out frames and delivers events in its own time.
        WebDriverWait(self.browser, 30, 0.02).until(lambda _: condition())

    def leaves(self):
        """Those that are drawn, from the lowest up, in the window's pixels."""
        script = """const done = arguments[0], tree = document.getElementById("tree");
            const read = () => [tree.getBoundingClientRect(), element("leaves").getAttribute("d")];
            requestAnimationFrame(() => requestAnimationFrame(() => done(read())));"""
        box, path = self.browser.execute_async_script(script)
        places = re.findall(r"M(\S+) (\S+?)h0", path or "")
        return sorted(((float(x) + box["x"], float(y) + box["y"]) for x, y in places), key=_depth)

    def touch(self, *moments):
        """Each moment lists where the fingers are."""
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": k} for k, (x, y) in enumerate(fingers)]
            event = {"type": kind, "touchPoints": points}
            self.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def reads(self, *facts):
        self.until(lambda: all(fact in self["details"].text for fact in facts))

    def height(self):
        """Of minimum 2 over minimum 1, in pixels."""
        script = "return spot(1)[1] - spot(2)[1]"
        return self.leaves() is not None and self.browser.execute_script(script)


def _depth(place):
    return -place[1]


@pytest.fixture(params=[(s, f) for s in SCREENS for f in ("file", "notebook")], ids="-".join)
def page(request, browser, tmp_path):
    screen, place = request.param
    drawn = plot.interactive(LANDSCAPE, labels={1: HOSTILE, 2: "Twin"}, title=HOSTILE)
    return Visit(browser, tmp_path, drawn, screen, place == "notebook")


def test_mouse_and_slider_work_offline(page):
    browser = page.browser
    assert browser.find_element("tag name", "h1").text == HOSTILE
    assert browser.title != "run"
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert "temperature 1" in page["verdict"].text
    x, y = page.leaves()[1]
    browser.execute_cdp_cmd("Input.dispatchMouseEvent", {"type": "mouseMoved", "x": x, "y": y})
    page.until(lambda: page["tip"].text)
    for fact in ("minimum 1", HOSTILE, "energy -5.123457", "joins 0 at 0"):
        assert fact in page["tip"].text

    page["search"].send_keys("twi", Keys.ENTER)
    page.reads("minimum 2")
    page["depth"].send_keys(Keys.ARROW_RIGHT)
    page.until(lambda: (page["status"].text, len(page.leaves())) == ("2: 3 of 4 minima", 3))
    assert "Twin" not in page["texts"].get_attribute("textContent") + page["details"].text
    page["reset"].click()
    assert (page["depth"].get_attribute("value"), len(page.leaves())) == ("0", 4)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_swipe_zooms_mildly_and_scrolls_a_notebook(page):
    before, middle = page.height(), ScrollOrigin.from_element(page["tree"])
    x, y = page.leaves()[1]
    for _ in range(10):
        turn = {"type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": -30}
        page.browser.execute_cdp_cmd(
            "Input.dispatchMouseEvent", turn | {"modifiers": 2 * page.framed}
        )
    page.until(lambda: page.height() > 1.5 * before)
    assert page.height() < (8 if page.framed else 2) * before
    if page.framed:
        before = page.height()
        ActionChains(page.browser).scroll_from_origin(middle, 0, 100).perform()
        assert page.height() == before
        page.browser.switch_to.default_content()
        page.until(lambda: page.browser.execute_script("return scrollY") > 0)


def test_touch(page):
    page.touch([page.leaves()[1]])
    page.reads("minimum 1", "energy -5.123456789012", "x [1.0]")
    page.touch([page.leaves()[3]])
    page.reads("barrier between 1 and 3: ≤ 1", "minimum 1", "minimum 3")
    before, (x, y) = page.height(), page.leaves()[1]
    page.touch(*([(x - gap, y), (x + gap, y)] for gap in (20, 40, 50, 60)))
    page.until(lambda: 2 < page.height() / before < 3.1)
    page.reads("minimum 3")


def test_keyboard(page):
    visited = []
    while "tree" not in visited:
        page.press(Keys.TAB)
        visited.append(page.browser.switch_to.active_element.get_attribute("id"))
        assert len(visited) < 15
    assert {"search", "reset", "save-svg", "save-png", "depth"} <= set(visited)
    page.press(Keys.ARROW_RIGHT)
    page.reads("minimum 0")
    page.press(Keys.ENTER, Keys.ARROW_RIGHT)
    page.reads("barrier between 0 and 1: 0")
    before = page.height()
    page.press("+")
    assert page.height() == pytest.approx(1.5 * before)
    page.press(Keys.HOME)
    assert page.height() == pytest.approx(before)
    shown = page["details"].get_attribute("textContent")
    page.press(Keys.TAB, Keys.ENTER)
    page["search"].send_keys(Keys.CONTROL, "v")
    assert page["search"].get_attribute("value").split() == shown.split()


def test_saving(page):
    page["search"].send_keys("1", Keys.ENTER)
    for kind in ("svg", "png"):
        page[f"save-{kind}"].click()
        page.until((page.folder / f"tree.{kind}").exists)
    drawing = ElementTree.parse(page.folder / "tree.svg")
    assert drawing.find(".//*[@id='leaves']").get("d").count("M") == 4
    assert any(text.startswith("</scr") for text in drawing.getroot().itertext())
    pixels = matplotlib.image.imread(page.folder / "tree.png")
    assert pixels.shape[1] == pytest.approx(3 * page["tree"].size["width"], abs=3)
    assert 0.001 < np.mean(pixels[..., :3].max(axis=2) < 0.5) < 0.1


@pytest.mark.parametrize("screen", SCREENS)
def test_printing_keeps_the_whole_tree_on_one_sheet(browser, tmp_path, screen):
    page = Visit(browser, tmp_path, plot.interactive(LANDSCAPE), screen)
    assert len(re.findall(rb"/Type /Page\b", base64.b64decode(browser.print_page()))) == 1
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        places, (width, height) = np.array(page.leaves()), SCREENS[screen]
        assert len(places) == 4
        assert np.all(places < (width, height))
        assert not page["controls"].is_displayed()
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_barriers_between_any_two_and_the_way_back(browser, tmp_path):
    landscape, true = graphs.random_graph(3, 25)
    page = Visit(browser, tmp_path, plot.interactive(landscape))
    pairs = np.column_stack(np.triu_indices(25, 1)).tolist()
    texts = browser.execute_script("return arguments[0].map(([i, j]) => compare(i, j))", pairs)
    found = [float(m[1]) if (m := re.search(r": (\S+)", text)) else np.inf for text in texts]
    assert found == [true[i, j] for i, j in pairs]
    page["depth"].send_keys(Keys.END)
    browser.get("about:blank")
    browser.back()
    page.until(lambda: page["status"].text == "0: 25 of 25 minima")
    assert page["depth"].get_attribute("value") == "0"


def test_the_verdict_is_of_the_minima_that_are_drawn(browser, tmp_path):
    landscape = cases.mapped("muller_brown")
    page = Visit(browser, tmp_path, plot.interactive(landscape.lowest(2)))
    assert page["verdict"].text.startswith("Converged for the 2 minima drawn.")
    page["depth"].send_keys(Keys.END)
    assert page["verdict"].text.startswith("Converged for the 1 minimum drawn.")
    notes = browser.find_element("tag name", "ul").get_attribute("textContent")
    assert all(note in notes for note in landscape.report.notes)


def test_hidden_basins_give_their_mass_to_those_that_they_spill_into(browser, tmp_path):
    landscape = graphs.random_graph(3, 30, density=2)[0]
    page = Visit(browser, tmp_path, plot.interactive(landscape))
    page["depth"].send_keys(Keys.PAGE_UP * 6)
    page.until(lambda: "30 of 30" not in page["status"].text)
    simple = landscape.simplify(float(page["status"].text.split(":")[0]))
    texts = browser.execute_script(
        "return shown.toSorted((a, b) => a - b).map((i) => describe(i, String))"
    )
    assert 1 < len(simple) < 30
    for name in ("mass", "volume"):
        shown = [float(re.search(f"{name} (\\S+)", text)[1]) for text in texts]
        np.testing.assert_allclose(shown, getattr(simple, name))
