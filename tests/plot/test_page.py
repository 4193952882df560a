import base64
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

import jaxelm
from jaxelm import formats, plot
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

    def ask(self, expression):
        self.leaves()
        return self.browser.execute_script(f"return {expression}")

    def focus(self):
        return self.browser.switch_to.active_element.get_attribute("id")

    def height(self):
        """Of minimum 2 over minimum 1, in pixels."""
        return self.ask("spot(1)[1] - spot(2)[1]")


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
    for fact in ("minimum 1", HOSTILE, "energy -5.123457", "joins 0 at 0 (verified saddle)"):
        assert fact in page["tip"].text

    page["search"].send_keys("twi", Keys.ENTER)
    page.reads("minimum 2")
    page["depth"].send_keys(Keys.ARROW_RIGHT)
    page.until(lambda: (page["status"].text, len(page.leaves())) == ("2: 3 of 4 minima", 3))
    assert "Twin" not in page["texts"].get_attribute("textContent") + page["details"].text
    page["search"].send_keys(Keys.ENTER)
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
    page.reads("minimum 1", "energy -5.123457\n", "x [1]")
    page.touch([page.leaves()[3]])
    page.reads("barrier between 1 and 3: ≤ 1 (upper bound)", "minimum 1", "minimum 3")
    before, (x, y) = page.height(), page.leaves()[1]
    page.touch(*([(x - gap, y), (x + gap, y)] for gap in (20, 40, 50, 60)))
    page.until(lambda: 2 < page.height() / before < 3.1)
    page.reads("minimum 3")


def test_keyboard(page):
    visited = []
    while "tree" not in visited:
        page.press(Keys.TAB)
        visited.append(page.focus())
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
    page.press(Keys.TAB, Keys.ENTER)
    page["search"].send_keys(Keys.CONTROL, "v")
    assert "energy -5.123456789012 joins 0" in page["search"].get_attribute("value")


def test_saving(page):
    page["search"].send_keys("1", Keys.ENTER)
    for kind in ("svg", "png"):
        page[f"save-{kind}"].click()
        page.until((page.folder / f"tree.{kind}").exists)
    drawing = ElementTree.parse(page.folder / "tree.svg")
    assert drawing.find(".//*[@id='leaves']").get("d").count("M") == 4
    words = "".join("".join(drawing.getroot().itertext()).split())
    assert "".join(f"{HOSTILE}{page['verdict'].text}".split()) in words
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
    texts = browser.execute_script(
        "return arguments[0].map(([i, j]) => compare(i, j, true))", pairs
    )
    found = [float(m[1]) if (m := re.search(r": (\S+)", text)) else np.inf for text in texts]
    assert found == [true[i, j] for i, j in pairs]
    page["depth"].send_keys(Keys.END)
    browser.get("about:blank")
    browser.back()
    page.until(lambda: page["status"].text)
    whole = page["status"].text == "0: 25 of 25 minima"
    assert whole == (page["depth"].get_attribute("value") == "0")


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
        "return shown.toSorted((a, b) => a - b).map((i) => describe(i, true))"
    )
    assert 1 < len(simple) < 30
    for name in ("mass", "volume"):
        shown = [float(re.search(f"{name} (\\S+)", text)[1]) for text in texts]
        np.testing.assert_allclose(shown, getattr(simple, name))


@pytest.fixture(params=SCREENS)
def visit(request, browser, tmp_path):
    return lambda *given, **options: Visit(
        browser, tmp_path, plot.interactive(*given, **options), request.param
    )


def test_a_tap_where_close_will_appear_leaves_the_details_open(visit):
    page = visit(LANDSCAPE)
    page["search"].send_keys("1", Keys.ENTER)
    box = page["close"].rect
    page["close"].click()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    old_x, old_y = page.leaves()[1]
    page.ask(f"pan({x - old_x}, {y - old_y})")
    page.leaves()
    page.touch([(x, y)])
    page.reads("minimum 1")
    page.leaves()
    assert page["close"].rect == box and page["panel"].is_displayed()


def test_zooming_keeps_the_chosen_minimum_and_the_slider(visit):
    page = visit(graphs.random_graph(3, 60, density=2)[0])
    page["depth"].send_keys(Keys.PAGE_UP * 2)
    status, last = page["status"].text, page.ask("shown.findLast((i) => depth[i] > depths[40])")
    page["search"].send_keys(f"#{last}", Keys.ENTER)
    place, height = page.ask(f"spot({last})"), page.ask("view.height")
    for _ in range(3):
        page["closer"].click()
    assert page.ask(f"spot({last})") == pytest.approx(place)
    page["depth"].send_keys(Keys.PAGE_UP * 3)
    assert page["status"].text != status
    assert page.ask("view.height") == pytest.approx(height / 1.5**3)
    assert page.ask(f"spot({last})") == pytest.approx(place)
    ActionChains(page.browser).double_click(page["tree"]).perform()
    assert page.ask("view.height") == pytest.approx(height / 1.5**4)
    status = page["status"].text
    page["reset"].click()
    assert len(page.leaves()) == int(status.split()[1]) and page["status"].text == status


def test_details_begin_at_their_top_and_give_the_focus_back(visit):
    page = visit(LANDSCAPE, labels=["long\n" * 80] * 4)
    page["search"].send_keys("1", Keys.ENTER)
    assert page.ask("(element('panel').scrollTop = 300, element('panel').scrollTop)") == 300
    page["tree"].send_keys(Keys.ARROW_DOWN)
    assert page.ask("element('panel').scrollTop") == 0
    for name, key in (("close", Keys.ENTER), ("copy", Keys.ESCAPE), ("tree", Keys.ESCAPE)):
        page["tree"].send_keys(Keys.ARROW_RIGHT)
        page[name].send_keys(key)
        assert (page["panel"].is_displayed(), page.focus()) == (False, "tree")


def test_a_database_is_searched_by_its_own_numbers_and_shows_its_mass(visit, tmp_path):
    """With equal curvatures, the second line's order of 1 outweighs the third's lower energy."""
    (tmp_path / "min.data").write_text("3 0 1 1 1 1\n1.5 0 1 1 1 1\n1 0 48 1 1 1\n")
    (tmp_path / "ts.data").write_text("4 0 1 1 2 1 1 1\n5 0 1 2 3 1 1 1\n")
    page = visit(formats.read_pathsample(tmp_path))
    for text, found in (("1", "2, id 1"), ("1", "1, id 2"), ("#0", "0, id 3"), ("id 2", "1, id 2")):
        page["search"].clear()
        page["search"].send_keys(text, Keys.ENTER)
        assert page.ask("describe(current)").startswith(f"minimum {found} in")
    weights = np.exp([-1.5, -3, -1]) / [1, 1, 48]
    radii = np.array(re.findall(r"m-(\S+)", page["masses"].get_attribute("d")), float)
    np.testing.assert_allclose(radii**2 / (radii @ radii), weights / weights.sum())
    page["heaviest"].click()
    assert page["above"].text.split("\n")[0] == "80%: minimum 1 at 1.5"
    page.press(Keys.TAB, Keys.ENTER)
    page.reads("minimum 2, id 1")
    assert page.focus() == "tree"


def test_a_mixtures_minimum_has_its_picture(visit):
    landscape = jaxelm.load(Path(__file__).parents[1] / "fixtures/mixture_v1.npz")
    means, covariances = (landscape.minimum(0)[part] for part in ("means", "covariances"))
    data = np.random.default_rng(0).normal(size=(30, dim := means.shape[1]))
    page = visit(landscape, data=data, names=["<b>&"] * dim)
    page["search"].send_keys("0", Keys.ENTER)
    assert "<b>&" in page["above"].get_attribute("textContent")
    dots, *curves, _ = page.ask(
        "[...element('above').querySelectorAll('path')].map((path) => path.getBBox().width)"
    )
    widths = np.sqrt(covariances[np.argsort(means[:, 0]), 0, 0]) * (4 if dim > 1 else 8)
    np.testing.assert_allclose(np.array(curves) / dots, widths / np.ptp(data[:, 0]), rtol=0.01)


def test_what_is_vouched_for_and_settled_is_marked(visit):
    page = visit(graphs.partly_vouched())
    marks = [page[name].get_attribute("d") for name in ("hollow", "vouched", "settled", "bounds")]
    assert marks[0].count("M") == 2 and all(marks)
    assert "(settled upper bound)" in page.ask("describe(2)")
    assert "not vouched for" in page.ask("describe(2)")
    assert "not vouched for" not in page.ask("describe(1)")


def test_values_have_the_digits_that_tell_minima_apart(browser, tmp_path):
    points = np.array([[1 / 3, 1e6 + 0.125, 2e-17, 4.56789e-2], [2 / 3, 1e6 + 0.5, 0, 0]])
    record = graphs.from_graph([0, 1], [[0, 1]], [2])._record
    record = record._replace(
        network=record.network._replace(points=points), layout={"shape": [4], "dtype": "float64"}
    )
    page = Visit(browser, tmp_path, plot.interactive(jaxelm.Landscape(record)))
    assert page.ask("coordinates(0, false)").endswith("x [0.3333, 1000000.125, 0, 0.04568]")
