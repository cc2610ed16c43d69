import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import viz
from autograd import Value, log, sin, total, where

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def extract_steps(root):
    return json.loads(re.search(r'type="application/json">(.*)</script>', viz.explore(root).html)[1])


def test_forward_steps_precede_backward_steps(small_graph):
    steps = extract_steps(small_graph[2])
    assert [step["phase"] for step in steps] == ["forward"] * (1 + 5) + ["backward"] * (1 + 8 + 1)
    assert steps[2]["arithmetic"] == "v2 = x · y = 2 · 5 = 10"
    assert steps[-2]["arithmetic"] == "∂v1/∂x × ∂z/∂v1 = 0.5 × 1 = 0.5\n∂z/∂x = 5 + 0.5 = 5.5"
    assert steps[-1]["arithmetic"] == "∂z/∂x = 5.5, ∂z/∂y = 1.716"


def test_captions_report_an_untaken_branch_and_its_nan():
    x = Value(-1.0, "x")
    steps = extract_steps(where(x > 0, log(x), 3 * x))
    assert "This is the first nan." in steps[1]["caption"]
    assert "passes no gradient back to x" in steps[-2]["caption"]
    assert steps[-1]["arithmetic"] == "∂out/∂x = 3"


def test_graph_above_the_size_limit_raises_and_writes_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"exceeds the limit.*subgraph"):
        viz.explore(total(Value(1.0) for _ in range(500)), tmp_path / "big.html")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module", params=[pytest.param("chromium", marks=pytest.mark.slow)])
def browser():
    executable = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if executable is None:
        pytest.skip("No browser: put chromium on PATH to test the page that explore writes.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser, tmp_path):
    """Open the page of `root` offline. At teardown, assert that it raised no error and made no other request."""
    page, path = browser.new_page(offline=True, viewport={"width": 1000, "height": 600}), tmp_path / "page.html"
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.clock.install()

    def open_page(root, in_iframe=False):
        explorer = viz.explore(root, path)
        if in_iframe:
            path.write_text(f'<meta charset="utf-8">{explorer._repr_html_()}', encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert (errors, requests) == ([], [path.as_uri()])


def get_visible_text(page, element_id):
    script = "all => all.filter(t => getComputedStyle(t).visibility == 'visible').map(t => t.textContent.trim())"
    return " ".join(page.locator(f"#{element_id} text").evaluate_all(script))


def press_key(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


def test_steps_reveal_values_without_layout_shift(small_graph, open_page):
    page = open_page(small_graph[2])
    initial_box = page.locator("#n6").bounding_box()
    assert (get_visible_text(page, "n0"), get_visible_text(page, "n6")) == ("x value 2 grad", "z = v3 − v4 value grad")
    press_key(page, "ArrowRight", 5)
    assert get_visible_text(page, "n6") == "z = v3 − v4 value 11.65 grad"
    press_key(page, "ArrowRight", 8)
    assert (get_visible_text(page, "n0"), get_visible_text(page, "e0")) == ("x value 2 grad = 5", "")
    page.click("#next")
    assert (get_visible_text(page, "n0"), get_visible_text(page, "e0")) == (
        "x value 2 grad 5.5 = 5 + 0.5",
        "0.5 × 1 = 0.5",
    )
    assert "x is used 2 times" in page.inner_text("#caption")
    page.click("#back")
    assert get_visible_text(page, "n0") == "x value 2 grad = 5"
    press_key(page, "End")
    press_key(page, "ArrowRight")
    assert page.inner_text("#counter") == "16 / 16"
    assert page.locator("#n6").bounding_box() == initial_box
    page.locator("#slider").fill("3")
    press_key(page, "ArrowLeft")
    assert page.inner_text("#counter") == "3 / 16"


def test_playback_pauses_and_stops_at_the_last_step(small_graph, open_page):
    page = open_page(small_graph[2])
    page.click("#play")
    page.clock.run_for(4000)
    press_key(page, "Space")
    paused_at = page.inner_text("#counter")
    page.clock.run_for(4000)
    assert page.inner_text("#counter") == paused_at not in ("1 / 16", "2 / 16")
    press_key(page, "Space")
    page.clock.run_for(60_000)
    assert (page.inner_text("#counter"), page.inner_text("#play")) == ("16 / 16", "Play")


def test_drag_pans_and_buttons_and_wheel_zoom(small_graph, open_page):
    page = open_page(small_graph[2])
    get_box = page.locator("#n3").bounding_box
    initial_box = get_box()
    page.mouse.move(500, 250)
    page.mouse.down()
    page.mouse.move(560, 280)
    page.mouse.up()
    page.mouse.move(400, 200)
    assert (get_box()["x"] - initial_box["x"], get_box()["y"] - initial_box["y"]) == pytest.approx((60, 30), abs=1)
    page.click("#zoom-in")
    assert get_box()["width"] == pytest.approx(1.25 * initial_box["width"], rel=0.02)
    page.dispatch_event("#viewport", "wheel", {"deltaY": 400, "clientX": 500, "clientY": 250})
    assert get_box()["width"] < initial_box["width"]
    page.click("#fit")
    assert get_box() == pytest.approx(initial_box, abs=1)


def test_focused_node_stays_in_the_viewport(sigmoid_network, open_page):
    page = open_page(sigmoid_network[1])
    for index, step in list(enumerate(extract_steps(sigmoid_network[1])))[::7]:
        page.locator("#slider").fill(str(index))
        node = page.locator(f"#{step['focus'][0]}")
        expect(node).to_be_in_viewport(ratio=0.95)  # the drop shadow may be clipped
        assert node.bounding_box()["height"] > 45


def test_labels_are_literal(special_labels, open_page):
    root = total(sin(Value(1.0, label)) for label in special_labels)
    root.label = "</title></script>"
    page = open_page(root)
    assert page.title() == "Backpropagation through </title></script>"
    for i, label in enumerate(special_labels):
        press_key(page, "ArrowRight")
        assert page.inner_text("#caption") == f"Compute v{i + 1} from {label}."
        assert get_visible_text(page, f"n{2 * i}") == f"{label} value 1 grad"


def test_page_works_in_a_notebook_iframe(small_graph, open_page):
    frame = open_page(small_graph[2], in_iframe=True).frame_locator("iframe")
    frame.locator("#next").click()
    expect(frame.locator("#arithmetic")).to_have_text("v1 = log(x) = log(2) = 0.6931")
