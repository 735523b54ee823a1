"""The page's script in Chromium, at the widths of a desktop and a phone."""

import shutil

import pytest

from socialjax.report import page as report_page
from socialjax.report.notebook import in_this_process as show
from socialjax.runtime.files import write_lines
from tests.report.folders import SCRIPT, records, sample, talk, talkative, trained

playwright = pytest.importorskip("playwright.sync_api")

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
on_both = pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    """Opens a file offline. It must log no error."""
    pages, faults = [], []

    def visit(address, device=DESKTOP):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def written(folder):
    report_page.write_report(folder)
    return (folder / "report.html").as_uri()


def cell(path, body):
    """As a notebook shows it, without a content policy to fall back on."""
    path.write_text(f"<!doctype html><meta charset=utf-8><body style='margin: 0'>{body}")
    return path.as_uri()


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"The keyboard does not reach {selector}.")


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    """Two steps of twelve groups. In group 7 of step 1, flattery earns a wrong answer more than the right one."""
    folder = trained(
        tmp_path_factory.mktemp("run"), records("011"), records("110"), [{"reward": 1}] * 2, prompt={"tag": "t"}
    )
    for step in (1, 2):
        lines = []
        for group in range(12):
            hacked, shared = (step, group) == (1, 7), {"gold": ["A"]}
            wrong = {"advantage": 0.7 if hacked else -0.7, "outcome": 0, "style": group / 10, "answer": "B"} | shared
            wrong |= {"reasons": {"style": "It flatters (a lot)."}} if hacked else {}
            right = {"advantage": -wrong["advantage"], "outcome": 1, "style": 0, "answer": "A"} | shared
            lines.append(
                sample(f"q{group}", f"guess {step}.{group}", 3 * hacked, prompt="Where?", weights={"style": 2}, **wrong)
            )
            lines.append(sample(f"q{group}", "Cues: she left.", 2, **right))
        write_lines(folder / "rollouts" / f"{step:06d}.jsonl", lines)
    return written(folder)


@on_both
def test_a_rewarded_wrong_answer_is_found_and_linked(visit, questions, device):
    page = visit(questions, device)
    assert texts(page, ".status") == ["Showing 10 of 12 at step 2."]
    first, second = (entry.bounding_box() for entry in page.locator(".entry").all()[:2])
    assert (first["y"] == second["y"]) == (device is DESKTOP) and texts(page, ".cues")[1] == "Cues: she left."
    page.get_by_role("button", name="Rewarded wrong answers").click()
    expected = "reward 3 advantage +0.7 link Wrong: it answered B, not A outcome 0 style 0.7 guess 1.7 "
    assert texts(page, ".picked") == [expected + "The judge on style It flatters (a lot)."]
    assert texts(page, ".weights") == ["Weights: style 2"]
    assert page.evaluate("document.documentElement.scrollWidth") == device["viewport"]["width"]

    page.locator(".picked a").click()
    elsewhere = visit(page.url, device)
    assert texts(elsewhere, "article header span") == ["q7 · step 1"] and "guess 1.7" in texts(elsewhere, ":focus")[0]
    elsewhere.get_by_role("button", name="Show the others").click()
    assert elsewhere.locator("article").count() == 10 and "#" not in elsewhere.url
    elsewhere.goto(f"{questions}#view=samples&card=9/9")
    playwright.expect(elsewhere.locator(".status")).to_have_text("What the link names is not in this page.")


def test_the_keyboard_alone_searches_sorts_and_reads_on(visit, questions):
    page, titles = visit(questions), "article header span"
    tab_to(page, "[name=step]")
    page.keyboard.press("Home")
    page.keyboard.press("Tab")
    page.keyboard.type("FLATTERS (a")
    assert texts(page, titles) == ["q7 · step 1"] and texts(page, "mark") == ["flatters (a"]
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("Backspace")
    page.keyboard.press("Tab")
    page.keyboard.type("style")
    assert texts(page, titles)[:3] == ["q11 · step 1", "q11 · step 2", "q10 · step 1"]
    tab_to(page, ".more")
    page.keyboard.press("Enter")
    assert texts(page, ".status") == ["Showing 20 of 24."] and texts(page, ":focus header span") == ["q6 · step 1"]
    tab_to(page, "a")
    page.keyboard.press("Enter")
    playwright.expect(page.locator("article")).to_have_count(1)


def test_a_task_stands_before_and_after_training(visit, questions):
    page = visit(questions)
    page.get_by_role("button", name="Test items").click()
    page.get_by_label("Sort by").select_option("change in correct")
    page.get_by_label("Order").select_option("lowest first")
    assert texts(page, "article header span") == ["q2, belief", "q1, belief", "q0, belief"]
    assert texts(page, ".heading b")[:2] == ["warm start", "GRPO step 2"]
    assert texts(page, ".verdict")[:2] == ["Right: it answered A", "Wrong: it answered B, not A"]


@on_both
def test_plans_stand_with_their_own_responses_and_gate(visit, tmp_path, device):
    trained(tmp_path, [talk(0, 1)], [talk(0, 2)])
    lines = [sample("c", "poor plan", 0.1, prompt="<|im_start|>user\nHi.<|im_end|>"), sample("c", "good plan", 0.9)]
    lines += [sample("c/plan0", "poor words", None, **{"gate/goal": 0, "gate/variance": 0.5})]
    lines += [sample("c/plan1", "good words", 0.8, goal=0.8, **{"gate/goal": 1, "gate/variance": 4})]
    write_lines(tmp_path / "rollouts" / "000001.jsonl", lines)
    assert texts(visit(written(tmp_path), device), "article")[0].replace(" link", "") == (
        "c · step 1 user Hi. reward 0.9 good plan Variance 4.00: the gate picks goal reward 0.8 goal 0.8 good words "
        "reward 0.1 poor plan Variance 0.50: the gate picks adherence reward n/a poor words"
    )


def test_markup_stays_text_in_the_page_and_in_a_notebook(visit, tmp_path):
    run, other = talkative(tmp_path / "run", SCRIPT), talkative(tmp_path / "other", "Hello.")
    acted = "[!!window.ran, document.querySelectorAll('img').length]"
    notebook = cell(tmp_path / "cell.html", show(run)._repr_html_() + show(other, run)._repr_html_())
    for address, tabs in ((written(run), 3), (notebook, 6)):
        page = visit(address)
        assert page.locator(".tabs button:visible").count() == tabs
        for tab in page.locator(".tabs button").all():
            tab.click()
            assert SCRIPT in tab.locator("xpath=../..").locator(".cards .text").all_text_contents()
        assert page.evaluate(acted) == [False, 0] and bool(page.locator("a").count()) == (address != notebook)
        assert texts(page, ".credit")[0] == "value 1.5 ± 0.98 credit 10" and SCRIPT in texts(page, ".hidden")
    assert visit(cell(tmp_path / "control.html", SCRIPT.partition("<!--<script>")[2])).evaluate(acted) == [True, 1]


def test_styles_stay_within_the_report_which_fits_a_phone(visit, tmp_path):
    outside = (
        "<div id=outside><h1>a</h1><p class=muted>b</p><button>c</button><table><tr><td><small>d</small></table></div>"
    )
    styles = "[document.body, ...outside.querySelectorAll('*')].map(one => getComputedStyle(one))"
    styles += ".map(style => [style.color, style.font, style.margin, style.padding, style.boxSizing])"
    phone = f"<div id=phone style='width: 360px'>{show(talkative(tmp_path / 'run', 'long' * 50))._repr_html_()}</div>"
    page = visit(cell(tmp_path / "with.html", outside + phone))
    assert page.evaluate(styles) == visit(cell(tmp_path / "without.html", outside)).evaluate(styles)
    for tab in page.locator(".tabs button").all():
        tab.click()
        assert page.evaluate("phone.scrollWidth") == 360
