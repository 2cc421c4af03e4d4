import csv
import dataclasses
import json
import random
import shutil

import pytest
from helpers import DATA, TASK

import libero_mjx as lm
from libero_mjx.evaluation.results.report import write_reports

STORED = DATA / "stored/results-1"
ODD_NAME = '=1+1<img src=x><b>"é, ../{{ 7 * 7 }}'


@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page()


def test_a_folder_of_format_1_opens():
    """The files stay as they are: every later release must read them."""
    results = lm.load_results(STORED)
    assert [(r.task, r.seed, r.status) for r in results.records] == [
        ("turn_on_the_stove", 0, "success"),
        ("turn_on_the_stove", 51, "success"),
        ("open_the_top_drawer_and_put_the_bowl_inside", 0, "failure"),
        ("open_the_top_drawer_and_put_the_bowl_inside", 51, "failure"),
    ]
    assert (results.success_rate, results.planned, results.settings["policy"]) == (0.5, 4, "expert")


def test_a_later_format_is_refused_by_name(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 2}')
    with pytest.raises(lm.LiberoError, match="'format_version' is 2"):
        lm.load_results(tmp_path)


def test_names_stay_text_in_csv_and_html(tmp_path):
    results = lm.load_results(STORED)
    records = [dataclasses.replace(r, task=ODD_NAME, error=ODD_NAME) for r in results.records]
    settings = results.settings | {"policy": ODD_NAME}
    write_reports(tmp_path, dataclasses.replace(results, records=records, settings=settings))
    with (tmp_path / "episodes.csv").open(encoding="utf-8", newline="") as file:
        assert [row["task"] for row in csv.DictReader(file)] == [f"'{ODD_NAME}"] * 4
    html = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;img src=x&gt;" in html and "{{ 7 * 7 }}" in html and "<b>" not in html
    assert json.loads((tmp_path / "results.json").read_text())["tasks"][0]["task"] == ODD_NAME


def test_mutated_folders_fail_only_with_our_error(tmp_path):
    shutil.copytree(STORED, folder := tmp_path / "run")
    rng, refused = random.Random(0), 0
    for path in [folder / "run.json", folder / "episodes.jsonl"] * 100:
        first, *others = path.read_text().splitlines(keepends=True)
        node = content = json.loads(first)
        while isinstance(node[key := rng.choice(list(node))], dict) and rng.random() < 0.7:
            node = node[key] or node
        node[key] = rng.choice([None, -1, 1.5, "", "a", [], [[]], {}, {"a": 1}, True])
        path.write_text("".join([json.dumps(content), "\n", *others]))
        try:
            write_reports(tmp_path, lm.load_results(folder))
        except lm.LiberoError:
            refused += 1
        path.write_text("".join([first, *others]))
    assert 50 < refused < 200


@pytest.mark.slow
def test_a_browser_shows_the_report_with_its_video_and_asks_for_nothing_else(page, tmp_path):
    (task := tmp_path / "<b>bowl & plate.bddl").write_text(TASK)
    lm.evaluate(task, "expert", episodes=2, max_steps=6, engine="fused", output=tmp_path / "run")
    alone = (tmp_path / "run/report.html").rename(tmp_path / "alone.html")
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(alone.as_uri())
    assert page.inner_text("h1") == "expert: 0.0%"
    assert page.inner_text("figcaption").strip() == "Failure at step 6, seed 0"
    assert page.inner_text("h3") == "<b>bowl & plate"
    assert page.eval_on_selector("figure img", "image => image.naturalWidth") == 2 * 160
    assert page.is_visible("#curves")
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert not messages
