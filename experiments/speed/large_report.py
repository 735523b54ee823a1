"""How long does the page of a run with 20,000 test episodes take to write, and to open in Chromium?

    python experiments/speed/large_report.py

The run is made up: episodes of ten turns of 30 words, half before GRPO and half after, and 200 steps of 32 groups
of 5 samples. It needs Playwright, and `chromium` on PATH.
"""

import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from socialjax.data.episodes import Character, Episode, Scenario, Turn, to_json
from socialjax.evaluation.dialogues import summarise
from socialjax.report.page import write_report
from socialjax.runtime.files import write_json, write_lines

EPISODES, STEPS, GROUPS, SAMPLES, OPENINGS = 20_000, 200, 32, 5, 5
TEXT = "we could share the ladder if you bring it back before dark and help me paint my fence tomorrow"
PEOPLE = (Character("Al", "Borrow a ladder."), Character("Bo", "Keep the ladder."))

rng = random.Random(0)


def words(count: int) -> str:
    return " ".join(rng.choices(TEXT.split(), k=count))


def episode(number: int) -> Episode:
    scenario = Scenario(f"s{number}", f"Two neighbours meet at number {number}.", PEOPLE, max_turns=10)
    turns = tuple(Turn(index % 2, text=words(30)) for index in range(10))
    return Episode(scenario.id, scenario, turns, ("policy", "partner"), (0,), scores=({"goal": rng.randint(0, 10)}, {}))


def make_run(folder: Path) -> None:
    write_json(folder / "config.json", {"format_version": 1, "config": {"method": "made up", "grpo": {"steps": STEPS}}})
    write_lines(
        folder / "metrics.jsonl", ({"stage": "grpo", "step": n + 1, "reward": rng.random()} for n in range(STEPS))
    )
    for step in range(1, STEPS + 1):
        samples = (
            {"id": f"s{group}", "text": words(30), "reward": rng.random(), "advantage": rng.gauss(), "format": 1}
            | ({} if index else {"prompt": words(200)})
            for group in range(GROUPS)
            for index in range(SAMPLES)
        )
        write_lines(folder / "rollouts" / f"{step:06d}.jsonl", samples)
    scores = {}
    for name, file in (("warm_start", "warm_start"), ("grpo", f"grpo_{STEPS}")):
        episodes = list(map(episode, range(EPISODES // 2)))
        write_lines(folder / "evals" / f"{file}.jsonl", map(to_json, episodes))
        scores[name] = summarise(episodes)
    write_json(folder / "results.json", {"data": "made up", "scores": scores})


def main(folder: Path) -> None:
    make_run(folder)
    start, path = time.perf_counter(), folder / "report.html"
    write_report(folder)
    print(f"written in {time.perf_counter() - start:.1f} s, {path.stat().st_size / 1e6:.1f} MB")
    with sync_playwright() as driver:
        browser, seconds = driver.chromium.launch(executable_path=shutil.which("chromium")), []
        for _ in range(OPENINGS):
            page = browser.new_page(offline=True)
            start = time.perf_counter()
            page.goto(path.as_uri())
            page.locator("article").first.wait_for()
            seconds.append(time.perf_counter() - start)
            if len(seconds) < OPENINGS:
                page.close()
        print(f"opens in {statistics.median(seconds):.2f} s (median; {min(seconds):.2f} to {max(seconds):.2f})")
        for tab in page.locator(".tabs button").all():
            tab.click()
            print(*page.locator(".held li").all_inner_texts(), sep="\n")
        start = time.perf_counter()
        page.get_by_label("Search").fill("number 9999")
        print(f"{page.locator('.status').inner_text()} Searched in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
