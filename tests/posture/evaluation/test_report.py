"""The report in headless Chromium."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from posture import compare, inpaint
from posture.evaluation import illustration
from posture.example import walking_clip, walking_example
from posture.media import open_clip, write_video

NAME = "<img src=x onerror=alert(1)> {{ 7 }} & 'é\".mkv"
RIVAL = '</script><i>"r"</i>'


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path):
        self.browser.get(path.absolute().as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def values(self, selector, name="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return self.browser.execute_script(script, selector, name)

    def pictures(self, selector):
        data = (base64.b64decode(url.partition(",")[2]) for url in self.values(selector, "src"))
        return [np.array(Image.open(io.BytesIO(one)), float) for one in data]

    def route(self, reel):
        points = self.all(f".route[data-reel='{reel}'] polyline")[0].get_dom_attribute("points")
        return np.array([point.split(",") for point in points.split()], float)


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Page(browser)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


@pytest.fixture(scope="module")
def example():
    return walking_example(60, (192, 108))


def nearest(picture, frames):
    return int(np.abs(frames - picture).mean(axis=(1, 2, 3)).argmin())


def test_a_comparison(page, example, tmp_path):
    write_video(NAME, example.frames, 25)
    arguments = [
        "--missing",
        "20-27",
        "--methods",
        "auto",
        "hold",
        "--report",
        "page.html",
        "--against",
    ]
    assert compare.main(["inpaint", NAME, *arguments, f"{RIVAL}={NAME}"]) == 0
    page.open(tmp_path / "page.html")
    assert page.values("h1") == [f"Repairs of {NAME}"] and page.browser.title.endswith(NAME)
    assert page.values(".figures tbody th") == ["auto", "hold", RIVAL] and not page.all("i")
    assert page.values("tr:last-child .best")[0] == "100.00"

    page.all(".overlays [data-frame='25']")[0].click()
    assert [nearest(picture, example.frames) for picture in page.pictures(".screen img")] == [
        25,
        25,
    ]
    page.all("figure + figure option")[2].click()
    page.all(".time")[0].send_keys("\ue014")  # the right arrow
    assert [nearest(picture, example.frames) for picture in page.pictures(".screen img")] == [
        26,
        19,
    ]
    assert page.values("output") == ["frame 26"] and page.values("th.now") == ["26", "26"]
    assert page.values(".route.chosen title") == ["truth", "hold"]

    truth, auto, held, same = map(page.route, range(4))
    assert len(truth) == 10 and (same == truth).all() and np.ptp(held[1:-1], axis=0).max() < 1
    assert np.abs(auto - truth).mean() < np.abs(held[1] - truth).mean() / 2
    page.all(".legend input")[1].click()
    assert not page.all(".route")[1].is_displayed()

    for row, colours in {1: [0], 3: [0, 165, 225], 4: [165]}.items():
        overlay = page.pictures(f".overlays tr:nth-child({row}) img")[3]
        assert np.unique(overlay[..., 0]).tolist() == [*colours, 255]
    donors = [int(text.split()[0]) for text in page.values(".donors td div")]
    assert page.values(".donors tbody th") == ["auto"] and len(donors) == 8
    assert np.abs(np.subtract(donors, range(20, 28))) == pytest.approx(22, abs=2)  # a period

    screen = page.all(".screen img")[0]
    page.all(".zoom")[0].click()
    assert screen.value_of_css_property("transform").startswith("matrix(1.")
    page.all(".play")[0].click()
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(page.browser, 30, 0.02).until(lambda _: "filmed" in page.values("output")[0])


def test_a_repair_shows_the_damage_and_names_donors_as_the_input_does(page, example, tmp_path):
    shown = np.delete(example.frames, range(20, 28), axis=0)
    write_video("cut.mkv", shown, 25)
    assert inpaint.main(["cut.mkv", "--add", "20:8", "--report", "page.html"]) == 0
    page.open(tmp_path / "page.html")
    assert not page.all(".screen img")[0].is_displayed() and page.values("output") == ["frame 24"]
    result = open_clip("cut.inpainted.mkv")
    assert (
        nearest(page.pictures("figure + figure img")[0], np.array([*map(result.frame, range(60))]))
        == 24
    )
    assert 0.5 < page.values(".gaps meter", "value")[0] <= 1
    donors = np.array([int(text.split()[0]) for text in page.values(".donors td div")])
    filmed = np.where(donors >= 20, donors + 8, donors)
    assert np.abs(filmed - range(20, 28)) == pytest.approx(22, abs=2)
    assert len(page.all(".overlays img")) == 8


def test_of_many_gaps_the_least_confident_are_shown(page, example, tmp_path, monkeypatch):
    monkeypatch.setattr(illustration, "MOST_GAPS", 1)
    write_video("clip.mkv", example.frames, 25)
    gaps = inpaint.inpaint_video("clip.mkv", None, "5,20-40,50", method="flow", report="page.html")
    page.open(tmp_path / "page.html")
    least = min(gaps, key=lambda gap: gap.confidence)
    assert len(page.all(".gaps tbody tr")) == 3 and page.values("h2") == [str(least).capitalize()]


def test_masked_pixels_and_no_damage(page, example, tmp_path):
    frames = example.frames[:30].copy()
    write_video("clean.mkv", frames, 25)
    inpaint.inpaint_video("clean.mkv", report="clean.html")
    page.open(tmp_path / "clean.html")
    assert page.values("p") == ["Nothing was repaired."]
    masks = np.zeros(frames.shape[:3], bool)
    masks[10:15, 10:30, 150:180] = True
    frames[masks] = 0
    write_video("spot.mkv", frames, 25)
    inpaint.inpaint_video("spot.mkv", masks=masks, report="spot.html")
    page.open(tmp_path / "spot.html")
    before, after = (picture[masks[12]].mean() for picture in page.pictures(".screen img"))
    assert before < 10 and after == pytest.approx(example.frames[12][masks[12]].mean(), abs=10)


def test_an_insertion(page, example, tmp_path):
    scene = walking_clip(12, (192, 108), figures=(), seed=1)
    compare.compare_insert(example.frames[:30], scene, methods="paste", report="page.html")
    page.open(tmp_path / "page.html")
    before, after = page.pictures(".screen img")
    assert np.abs(before - scene[6]).mean() < 4 and (np.abs(after - before) > 60).sum() > 200
    assert "flatters" in page.values(".note")[-1]


@pytest.mark.parametrize(
    "arguments", ["--report a.html --dry-run", "--report a.html --json a.html", "--report a.txt"]
)
def test_a_repairs_report_is_refused_before_any_work(example, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    write_video("clip.mkv", example.frames[:9], 25)
    assert inpaint.main(["clip.mkv", "--missing", "4", *arguments.split()]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["clip.mkv"]
