import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from jaxelm import plot
from tests import graphs

HOSTILE = "</script><script>document.title='run'</script><img src=x onerror=alert(1)> $x$ \"'"


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync disable-dev-shm-usage window-size=1000,700"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in (
        *flags.split(),
        "host-resolver-rules=MAP * ~NOTFOUND",
        f"user-data-dir={tmp_path}/u",
    ):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.set_network_conditions(offline=True, latency=0, throughput=0)
        yield opened


@pytest.mark.parametrize("inline", [False, True], ids=["file", "notebook"])
def test_hover_zoom_and_slider_work_offline(browser, tmp_path, inline):
    landscape = graphs.from_graph([-9, -5, -4, -1], [[0, 1], [1, 2], [0, 3]], [0, -3.5, 1])
    page, file = (
        plot.interactive(landscape, labels={1: HOSTILE}, title=HOSTILE),
        tmp_path / "t.html",
    )
    file.write_text(page._repr_html_(), "utf-8") if inline else page.save(file)
    browser.get(file.as_uri())
    if inline:
        browser.switch_to.frame(0)

    def find(name):
        return browser.find_element("id", name)

    def leaves():
        return [
            tuple(map(float, leaf[:-2].split()))
            for leaf in find("leaves").get_attribute("d").split("M")[1:]
        ]

    def until(condition):  # The browser lays out frames and delivers events in its own time.
        WebDriverWait(browser, 30, 0.05).until(lambda _: condition())

    until(lambda: len(leaves()) == 4)
    assert browser.find_element("tag name", "h1").text == HOSTILE
    assert browser.title != "run"

    def hover():
        (x, y), size = sorted(leaves(), key=lambda leaf: -leaf[1])[1], find("tree").size
        x, y = round(x - size["width"] / 2), round(y - size["height"] / 2)
        ActionChains(browser).move_to_element_with_offset(find("tree"), x, y).perform()
        return find("tip").text

    until(hover)
    for fact in ("minimum 1", HOSTILE, "energy -5", "joins 0 at 0", "mass 0.0179", "x [1.]"):
        assert fact in find("tip").text

    before = leaves()
    middle = ScrollOrigin.from_element(find("tree"))
    ActionChains(browser).scroll_from_origin(middle, 0, -200).perform()
    until(lambda: leaves() != before)
    find("depth").send_keys(Keys.ARROW_RIGHT)
    until(lambda: (find("status").text, len(leaves())) == ("2: 3 of 4 minima", 3))
    find("depth").send_keys(Keys.END)
    until(lambda: len(leaves()) == 1)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
