"""The page of `explain`, in a real browser."""

import math
import random
import re
import shutil
import sys

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from sketches import LABELS, named, neuron, random_graph, recurrent, worked_example

import autograd_core as ac
import nn
from autograd_core import Value

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.once, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]

PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
PROJECTOR = {"viewport": {"width": 1280, "height": 720}}
DESKTOP = {"viewport": {"width": 1920, "height": 1080}}
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which may neither raise an error nor ask for anything beyond its own file."""
    pages, faults = [], []

    def show(content, clock=False, **options):
        page = browser.new_page(**{**PROJECTOR, **options}, offline=True)
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.is_navigation_request() or faults.append(r.url))
        if clock:
            page.clock.install()
        path = tmp_path / f"{len(pages)}.html"
        path.write_text(content if isinstance(content, str) else content.html(), "utf-8")
        page.goto(path.as_uri())
        for frame in page.frames[1:] or page.frames:
            expect(frame.locator("#counter")).not_to_be_empty()
        return page

    yield show
    for page in pages:
        page.close()
    assert faults == []


class Batch:
    def __init__(self):
        self.model = nn.MLP(2, [8, 8, 1], activation="tanh", seed=0)
        rows = np.random.default_rng(0).normal(size=(12, 2))
        self.errors = [(self.model(x) - x[0]) ** 2 / len(rows) for x in rows]
        self.loss = named(ac.sum(self.errors), "loss")
        self.html = ac.explain(self.loss).html()

    def terms(self, label):
        """A weight's gradient from each sample alone."""
        (weight,) = [w for w in self.model.parameters() if w.label == label]
        found = []
        for error in self.errors:
            weight.grad = 0
            error.backward()
            found.append(weight.grad)
        return found


@pytest.fixture(scope="module")
def batch():
    return Batch()


def shared():
    a = Value(3.0, "a")
    b = named(a * a, "b")
    return named(named(b * Value(2.0, "k"), "c") + b, "y")


def with_cut_edges():
    x = Value(-1.0, "x")
    return ac.where(x > 0, x.sqrt(), x * x) + x.relu()


def number(text):
    return float(text.replace("−", "-").replace("∞", "inf"))


def box(page, name):
    return page.locator("#stage").get_by_role("button", name=re.compile(f"^{re.escape(name)},"))


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def find(page, text):
    page.keyboard.type(f"/{text}\n")


def go(page, step):
    page.locator("#slider").fill(str(step))


def each_step(page, expression):
    """The value of a JavaScript expression at every step, without a round trip for each."""
    return page.evaluate(
        """() => {
          const $ = (s) => document.querySelector(s);
          const all = (s) => [...document.querySelectorAll(s)];
          const found = [];
          while ($("#next").ariaDisabled !== "true") { $("#next").click(); found.push(EXPRESSION); }
          return found;
        }""".replace("EXPRESSION", expression)
    )


# The numbers


@pytest.mark.parametrize(
    "make", [lambda: worked_example()[1], with_cut_edges, lambda: Value(1.0, "alone")]
)
def test_the_last_step_shows_the_very_gradients_of_backward(show, make):
    root = make()
    page = show(ac.explain(root, digits=17))
    page.keyboard.press("End")
    expect(page.locator("#next")).to_be_disabled()
    labels = page.locator("#stage [role=button]").evaluate_all("all => all.map(x => x.ariaLabel)")
    root.backward()
    shown = [re.search(r"value (\S+), grad (\S+)$", label).groups() for label in labels]
    assert sorted(repr((number(x), number(grad))) for x, grad in shown) == sorted(
        repr((value.data, value.grad)) for value in ac.Tape(root)
    )


@pytest.mark.parametrize("forward", [False, True])
def test_the_page_writes_the_formulas_of_the_table(show, forward):
    x = Value(1.0001e-5, "x+")
    tricky = x**-2 * 2**x - (-x).tanh() ** 0.5 / abs(x - 1e-5) + x.sigmoid() + (x > 0)
    root = random_graph(random.Random(3), 25) + tricky
    explanation = ac.explain(root, wrt=x if forward else None)
    lines = each_step(show(explanation), "$('#working > span')?.textContent ?? ''")
    table = str(explanation)
    formulas = [line for line in lines if line and not re.search("from |other", line)]
    assert len(formulas) > 40
    assert [line for line in formulas if f" {line}" not in table] == []


def test_a_gradient_is_pending_then_partial_then_summed(show):
    page = show(ac.explain(shared()))
    b, working = box(page, "b"), page.locator("#working")
    expect(b).to_have_accessible_name("b, value ?, grad pending")
    page.click("#next")
    expect(working).to_contain_text("b = a × a = 3 × 3 = 9")
    go(page, 5)
    expect(b).to_contain_text("pending")
    page.click("#next")
    expect(b).to_contain_text("1 + ?")
    expect(working).to_contain_text("grad(b) = 1 from y + ? 1 to come = 1 so far")
    page.click("#next")
    expect(b).to_have_accessible_name("b, value 9, grad 3")
    expect(working).to_contain_text("∂c/∂b = k = 2")
    expect(working).to_contain_text("grad(b) += slope × grad(c) = 2 × 1 = 2")
    expect(working).to_contain_text("grad(b) = 1 from y + 2 from c = 3")


def test_sums_add_up_as_written(show):
    w = Value(1.0, "w")
    factors = [1.000001, -1.000003, *[1e-9] * 30]
    page = show(ac.explain(named(ac.sum([w * k for k in factors]), "y")))
    for name in "y", "w":
        find(page, name)
        terms = page.locator("#working .term").all_text_contents()
        assert sorted(number(term.split()[0]) for term in terms) == [-1.000003, 3e-8, 1.000001]
        assert terms[-1].endswith("from 30 others")
        expect(page.locator("#working .result")).to_have_text("−1.97e−6")


def test_a_cut_edge_says_why(show):
    remarks = each_step(show(ac.explain(with_cut_edges())), "$('#remark').textContent")
    assert "Nothing is sent. This edge is cut, because x ≤ 0: here, −1 ≤ 0." in remarks
    assert "Nothing is sent, as every path between sqrt(x) and result is cut." in remarks


# From a batch's loss to one weight


@pytest.mark.parametrize("screen", [PHONE, PROJECTOR], ids=["phone", "projector"])
def test_clicks_lead_from_the_loss_to_why_a_weight_has_its_gradient(show, batch, screen):
    page = show(batch.html, **screen)
    for name in "72 weights", "neuron 4", "w[1,4,3]", "Why this gradient?":
        press(page, name)
    terms = batch.terms("w[1,4,3]")
    verdict = page.locator("#why b").first
    expect(verdict).to_be_in_viewport()
    assert number(verdict.text_content().split(" = ")[1][:-1]) == pytest.approx(sum(terms), 1e-3)
    rows = [row.rsplit(" ", 1) for row in page.locator(".share").all_text_contents()]
    order = np.argsort(-np.abs(terms))
    assert [name for name, _ in rows] == [*(f"sample {i}" for i in order[:4]), "8 others"]
    expected = [*(terms[i] for i in order[:4]), sum(terms[i] for i in order[4:])]
    assert [number(amount) for _, amount in rows] == pytest.approx(expected, 1e-3)
    page.locator(".share").first.click()
    expect(page.locator("#centre")).to_contain_text(f"sample {order[0]} / layer 1 / neuron 4")


def test_the_strongest_path_has_the_largest_product(show):
    w = Value(1.0, "w")
    # Many weak paths make `wide` the larger term, but no one of them matches the path by `deep`.
    wide, deep = named(w * 1, "wide"), named(w * -0.5, "deep")
    page = show(ac.explain(named(ac.sum([wide * 2 for _ in range(5)]) + deep * 6, "y")))
    find(page, "w")
    expect(page.locator(".share")).to_have_text(["wide 10", "deep −3"])
    expect(page.locator("#why .path").last).to_have_text(
        "w × (−0.5) → deep × 6 → deep × 6 × 1 → y = −3"
    )


def test_a_zero_gradient_is_traced_to_its_causes(show):
    w, x = Value(1.0, "w"), Value(0.0, "x")
    page = show(ac.explain(named(named(w - 3, "z").relu() + w * x, "y")))
    find(page, "w")
    expect(page.locator("#why")).to_contain_text("cut at relu(z), because z ≤ 0: here, −2 ≤ 0")
    expect(page.locator("#why")).to_contain_text("the slope is 0: ∂(w × x)/∂w = x = 0")


def test_a_long_list_shows_its_largest_terms_and_the_rest(show, batch):
    page = show(batch.html)
    find(page, "b[0, 2]")
    wires = page.locator("#consumers .wire > :last-child").all_text_contents()
    terms = sorted(batch.terms("b[0,2]"), key=abs, reverse=True)
    shown = [number(text.split()[-1]) for text in wires]
    assert shown == pytest.approx([*terms[:3], sum(terms[3:])], 1e-3)
    press(page, "9 more consumers")
    expect(page.locator(".tiles .card")).to_have_count(12)


def test_steps_go_over_a_neuron_a_layer_or_a_sample(show, batch):
    page = show(batch.html)
    page.select_option("#stride", "sample")
    places = each_step(page, "$('#centre > small')?.textContent.split(' /')[0] ?? ''")
    samples = [f"sample {i}" for i in range(12)]
    assert [place for place in places if place] == samples + samples[::-1]
    page.keyboard.press("Home")
    for stride, place in (
        ("neuron", "0 / neuron 0"),
        ("layer", "0 / neuron 7"),
        ("layer", "1 / neuron 7"),
    ):
        page.select_option("#stride", stride)
        page.keyboard.press("PageDown")
        expect(page.locator("#centre")).to_contain_text(f"sample 0 / layer {place}")


def test_find_lists_what_is_ambiguous_or_missing(show, batch):
    page = show(batch.html)
    for query, outcome in ("w[2", "8 values"), ("sample 3", "50 values"), ("<b>", "0 values"):
        find(page, query)
        expect(page.locator("#inside nav b")).to_have_text(f"{outcome} found for “{query}”")


def test_a_long_run_opens_down_to_one_value(show):
    y = Value(1.0, "x")
    for _ in range(1200):
        y = y * 1.001
    page = show(ac.explain(y))
    press(page, "multiply ×")
    assert page.locator(".tiles .card").count() == 12
    page.locator(".tiles .card").nth(5).click()
    page.locator(".tiles .card").nth(7).click()
    expect(page.locator("#phase")).to_have_text("looking at")


@pytest.mark.parametrize(("gain", "trend"), [(0.5, "vanishes"), (2, "explodes"), (1, "neither")])
def test_layers_show_where_gradients_vanish_or_explode(show, gain, trend):
    def sample(h):
        for i in range(11):
            with ac.scope(f"layer {i}"):
                h = h * gain + 1
        return h

    page = show(ac.explain(ac.sum(ac.scoped("sample", sample, [Value(1.0), Value(2.0)]))))
    page.click("#layers-tab")
    press(page, "Run to the end")
    expect(page.locator("#layers p")).to_contain_text(f"The gradient {trend}")
    expect(page.locator("#layers p")).to_contain_text(f"or by {gain} a layer")
    sizes = [number(x.split()[1]) for x in page.locator(".figures .derivative").all_text_contents()]
    assert sizes == pytest.approx([math.sqrt(2) * gain ** (10 - i) for i in range(11)], 0.05)


def test_first_nan_goes_to_where_it_arises(show):
    x = Value(-1.0, "x")
    for root, working in (
        (x.log().exp() + 1, "log(x) = log(−1) = NaN"),
        ((x + 1).sqrt() * 0, "∞ × 0 = NaN"),
    ):
        page = show(ac.explain(root))
        press(page, "First NaN")
        expect(page.locator("#working")).to_contain_text(working)
        expect(page.locator("#remark")).to_contain_text("first NaN arises")


# Homework


def test_a_quiz_shows_no_gradient_before_it_is_settled(show):
    page = show(ac.explain(shared(), quiz=True))
    feedback = page.locator("#feedback")

    def answer(text):
        page.keyboard.type(text)
        page.keyboard.press("Enter")

    page.keyboard.press("End")
    expect(page.locator("#question")).to_have_text("grad(c) =")
    answer("1")
    page.keyboard.press("End")
    expect(page.locator("#question")).to_have_text("grad(b) =")
    expect(box(page, "b")).to_contain_text("1 + ?")
    for text, reply in ("", "Type a number"), ("-3", "sign"), ("2", "term alone"), ("6/2", "Right"):
        page.fill("#answer", "")
        answer(text)
        expect(feedback).to_contain_text(reply)
    expect(feedback).to_contain_text("1 of 2 right at the first try, with 2 to go")
    find(page, "a")  # Nor does running to a value get past a question.
    expect(page.locator("#question")).to_have_text("grad(k) =")
    expect(box(page, "k")).to_contain_text("pending")
    press(page, "Hint")
    expect(feedback).to_contain_text("∂c/∂k = b = 9")
    press(page, "Show me")
    expect(box(page, "k")).to_have_accessible_name("k, value 2, grad 9")


def test_forward_mode_ends_at_the_gradient_of_backward(show):
    page = show(ac.explain(shared(), wrt="a"))
    page.keyboard.press("End")
    expect(page.locator("#remark")).to_contain_text("∂y/∂a = 18")
    expect(box(page, "k")).to_have_accessible_name("k, value 2, tangent 0")
    page.keyboard.press("w")
    expect(page.locator(".share")).to_have_text(["c 12", "b 6"])


# Keys, fingers and screens


def test_space_plays_after_a_click_but_presses_a_button_reached_by_tab(show):
    page = show(ac.explain(shared()), clock=True)
    counter = page.locator("#counter")
    page.clock.pause_at("2100-01-01")
    page.click("#next")
    page.keyboard.press(" ")
    expect(counter).to_have_text("1 / 10")
    page.clock.run_for(2500)
    page.keyboard.press("PageUp")
    page.clock.run_for(5000)
    expect(counter).to_have_text("2 / 10")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press(" ")
    expect(counter).to_have_text("1 / 10")
    page.click("#play")
    page.clock.run_for(60_000)
    expect(counter).to_have_text("10 / 10")
    expect(page.locator("#play")).to_have_text("Play")


def test_the_keyboard_alone_reaches_a_weight(show, batch):
    page = show(batch.html)
    for name in "9 weights", "w[2,0,1]", "Why this gradient?":
        key = "Shift+Tab" if name.startswith("Why") else "Tab"
        for _ in range(40):
            page.keyboard.press(key)
            if page.evaluate("(x = document.activeElement).ariaLabel ?? x.textContent").startswith(
                name
            ):
                break
        page.keyboard.press("Enter")
    expect(page.locator("#why")).to_be_focused()
    expect(page.locator("#why")).to_contain_text("grad(w[2,0,1]) =")


def test_looking_at_a_value_keeps_the_step_and_its_edge(show):
    page = show(ac.explain(shared()))
    go(page, 7)
    page.locator("#operands").get_by_role("button", name="k").click()
    expect(page.locator("#centre b")).to_have_text("k")
    expect(page.locator("#centre")).to_be_focused()
    expect(page.locator(".edge.active")).to_have_css("opacity", "1")
    expect(page.locator(".edge.onward")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.locator("#title")).to_have_text("From c back to b")


@pytest.mark.parametrize(
    ("screen", "least"),
    [(PHONE, 16), (PROJECTOR, 18), (DESKTOP, 24)],
    ids=["phone", "projector", "desktop"],
)
def test_every_step_fits_the_screen_in_large_type(show, screen, least):
    page = show(ac.explain(worked_example()[1]), **screen)
    steps = each_step(
        page,
        """({
          size: [document.documentElement.scrollWidth, document.documentElement.scrollHeight],
          type: all(".active .wire > span, #working > span")
            .map((x) => parseFloat(getComputedStyle(x).fontSize)),
          spills: all("#centre, .wire, .facts, #step")
            .filter((x) => x.scrollWidth > x.clientWidth + 4).length,
          marked: [$(".node.here"), $("#stage")].map((x) => x.getBoundingClientRect().toJSON()),
        })""",
    )
    assert len(steps) == 50
    for step in steps:
        assert step["size"][0] == screen["viewport"]["width"]
        assert step["size"][1] == screen["viewport"]["height"] or screen is PHONE
        assert min(step["type"]) >= least
        assert not step["spills"]
        mark, stage = step["marked"]
        assert stage["left"] <= mark["left"] and mark["right"] <= stage["right"]
        assert stage["top"] <= mark["top"] and mark["bottom"] <= stage["bottom"]


def test_two_fingers_zoom_the_overview(show):
    page = show(ac.explain(neuron()), **PHONE)
    page.locator("#stage").scroll_into_view_if_needed()
    stage, before = page.locator("#stage").bounding_box(), box(page, "y").bounding_box()
    touch, y = page.context.new_cdp_session(page), stage["y"] + 40
    for kind, reach in ("Start", 30), ("Move", 60), ("Move", 90), ("End", None):
        points = [{"x": 187 + side * reach, "y": y} for side in (-1, 1)] if reach else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    page.wait_for_function(
        "([box, width]) => box.getBoundingClientRect().width > 2.5 * width",
        arg=[box(page, "y").element_handle(), before["width"]],
    )


def test_the_mouse_drags_zooms_and_fits_the_overview(show):
    page = show(ac.explain(recurrent(4)))
    press(page, "Fit")
    start = box(page, "w").bounding_box()
    for _ in range(4):
        press(page, "Zoom in")
    zoomed = box(page, "w").bounding_box()
    assert zoomed["width"] == pytest.approx(start["width"] * 1.4**4, 0.02)
    page.mouse.move(500, 600)
    page.mouse.down()
    page.mouse.move(560, 620, steps=3)
    page.mouse.up()
    moved = box(page, "w").bounding_box()
    assert (moved["x"] - zoomed["x"], moved["y"] - zoomed["y"]) == pytest.approx((60, 20), abs=3)
    expect(page.locator("#phase")).to_have_text("forward pass")  # A drag selects nothing.
    press(page, "Fit")
    assert box(page, "w").bounding_box() == pytest.approx(start, abs=1)


def test_the_theme_follows_the_system_and_can_be_switched(show):
    page = show(ac.explain(shared()), color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 29)")
    press(page, "Switch between light and dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("svg")).to_have_css("filter", "none")


def test_without_graphviz_the_boxes_are_listed(show, batch, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    frame = show(ac.explain(batch.loss)._repr_html_()).frame_locator("iframe")
    for name in "9 weights", "w[2,0,1]", "Why this gradient?":
        press(frame, name)
    expect(frame.locator("#why")).to_contain_text("It is a sum of 12 terms")


# In a notebook


def test_several_share_a_page_that_the_wheel_still_scrolls(show):
    page = show("<!DOCTYPE html>" + ac.explain(shared())._repr_html_() * 2)
    first, second = (page.locator("iframe").nth(i).content_frame for i in range(2))
    first.locator("#next").click()
    page.keyboard.press("ArrowRight")
    expect(first.locator("#counter")).to_have_text("2 / 10")
    expect(second.locator("#counter")).to_have_text("0 / 10")
    first.locator("#stage").hover()
    page.mouse.wheel(0, 300)
    page.wait_for_function("scrollY > 0")


def test_the_frame_follows_jupyters_dark_theme(show):
    notebook = '<body data-jp-theme-light="false">' + ac.explain(shared())._repr_html_()
    body = show(notebook, color_scheme="no-override").frames[1].locator("body")
    expect(body).to_have_css("background-color", "rgb(20, 24, 29)")


def test_labels_stay_text(show):
    with ac.scope("<i>\ud800"):
        root = ac.sum([Value(1.0, label) for label in [*LABELS, "a\ud800"]])
    page = show("<meta charset='utf-8'>" + ac.explain(root)._repr_html_())
    titles = each_step(page.frames[1], "$('#title').textContent")
    assert titles[2:] == [f"From result back to {label}" for label in [*LABELS, r"a\ud800"]]
    expect(page.frames[1].locator("#centre > small")).to_have_text(r"<i>\ud800")


def test_a_picture_takes_the_place_of_the_frame_in_print(show):
    page = show(ac.explain(shared())._repr_html_())
    page.emulate_media(media="print")
    expect(page.locator("iframe")).to_be_hidden()
    assert page.locator("img").evaluate("image => image.naturalWidth") > 100
