"""The page of `explain`, in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from sketches import LABELS, named, worked_example

import autograd_core as ac
from autograd_core import Value

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.once, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A page that may neither raise an error nor ask for anything beyond its own file."""
    page, faults = browser.new_page(viewport={"width": 1100, "height": 650}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def show(page, tmp_path):
    def show(root):
        ac.explain(root).save(tmp_path / "steps.html")
        page.goto((tmp_path / "steps.html").as_uri())

    return show


def shared():
    a = Value(3.0, "a")
    b = named(a * a, "b")
    return named(named(b * Value(2.0, "k"), "c") + b, "y")


def box(page, name):
    return page.locator(f".node:has(text:first-of-type:text-is({json.dumps(name)}))").first


def places(page):
    return page.locator(".node > :is(path, polygon)").evaluate_all(
        "all => all.map(shape => shape.getBBox()).map(b => [b.x, b.y, b.width, b.height])"
    ), page.locator("svg").evaluate("svg => ['a', 'e', 'f'].map(k => svg.getScreenCTM()[k])")


def with_cut_edges():
    x = Value(-1.0, "x")
    return ac.where(x > 0, x.sqrt(), x * x) + x.relu()


@pytest.mark.parametrize(
    "make", [lambda: worked_example()[1], with_cut_edges, lambda: Value(1.0, "alone")]
)
def test_the_last_step_shows_the_gradients_of_backward(page, show, make):
    root = make()
    show(root)
    start = places(page)
    for _ in range(int(page.get_attribute("#slider", "max"))):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#next")).to_be_disabled()
    assert places(page) == start
    shown = page.locator(".node[data-grad]").evaluate_all(
        "all => all.map(n => [n.querySelector('text').textContent, "
        "[n.dataset.grad, n.querySelector('.grad').textContent]])"
    )
    root.backward()
    assert len(shown) == len(ac.Tape(root))
    for i, value in enumerate(ac.Tape(root)):
        exact, written = dict(shown)[value.label or f"v{i}"]
        assert float(exact) == value.grad
        assert float(written.replace("−", "-")) == pytest.approx(value.grad, rel=1e-3)


def test_a_gradient_is_pending_then_partial_then_summed(page, show):
    show(shared())
    value, grad = box(page, "b").locator(".value"), box(page, "b").locator(".grad")
    expect(value).to_have_text("?")
    page.click("#next")
    expect(value).to_have_text("9")
    expect(page.locator("#working")).to_contain_text("a × a = 3 × 3 = 9")
    page.locator("#slider").fill("5")
    expect(grad).to_have_text("pending")
    page.click("#next")
    expect(grad).to_have_text("1 + ?")
    expect(page.locator(".term")).to_have_text(["1from y", "pendingfrom c"])
    page.click("#next")
    expect(grad).to_have_text("3")
    expect(page.locator("#working")).to_contain_text("∂c/∂b × grad(c) = 2 × 1 = 2")
    expect(page.locator(".term")).to_have_text(["1from y", "2from c"])
    page.click("#back")
    page.keyboard.press("ArrowLeft")
    expect(grad).to_have_text("pending")


def test_play_runs_to_the_end_and_a_key_pauses_it(page, show):
    page.clock.install()
    show(shared())
    page.clock.pause_at("2100-01-01")
    page.click("#play")
    page.clock.run_for(2500)
    page.keyboard.press("ArrowRight")
    page.clock.run_for(5000)
    expect(page.locator("#counter")).to_have_text("3 / 10")
    page.click("#play")
    page.clock.run_for(60_000)
    expect(page.locator("#counter")).to_have_text("10 / 10")
    expect(page.locator("#play")).to_have_text("Play")


def test_a_click_highlights_the_paths_to_the_root(page, show):
    show(shared())
    box(page, "k").click()
    assert sorted(page.locator(".node.on-path text:first-of-type").all_text_contents()) == [*"cky"]
    expect(box(page, "a")).to_have_css("opacity", "0.15")
    box(page, "a").click()
    expect(page.locator(".edge.on-path")).to_have_count(5)
    box(page, "a").click()
    expect(page.locator(".on-path")).to_have_count(0)


def test_pan_zoom_and_fit(page, show):
    show(shared())
    start = box(page, "a").bounding_box()
    page.mouse.move(500, 20)
    page.mouse.down()
    page.mouse.move(560, 50, steps=3)
    page.mouse.up()
    moved = box(page, "a").bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((60, 30), abs=1)
    with page.expect_console_message():
        page.evaluate("addEventListener('wheel', () => console.log('scrolled'))")
        page.mouse.wheel(0, -200)
    page.click("#zoom-in")
    assert box(page, "a").bounding_box()["width"] > 2 * start["width"]
    page.click("#fit")
    assert box(page, "a").bounding_box() == pytest.approx(start)


def test_labels_stay_text_inside_a_notebook_frame(page):
    page.set_content(ac.explain(ac.sum([Value(1.0, label) for label in LABELS]))._repr_html_())
    frame = page.frame_locator("iframe[sandbox='allow-scripts']")
    for i, label in enumerate(LABELS):
        frame.locator("#slider").fill(str(i + 3))
        assert frame.locator("#title").text_content().endswith(f"back to {label}")
        assert frame.locator(".taking text").first.text_content() == label


def test_a_picture_remains_where_the_frame_is_stripped(page):
    page.set_content(ac.explain(shared())._repr_html_())
    page.evaluate("document.querySelector('iframe').remove()")
    expect(page.locator("img")).to_be_visible()
    assert page.locator("img").evaluate("image => image.naturalWidth") > 100
