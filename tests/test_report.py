import csv
import io
import json
import re
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
from examples import FRUIT, planted
from matplotlib import pyplot as plt
from playwright.sync_api import sync_playwright

import dstm_jax as dstm
from dstm_jax import report
from dstm_jax.report.mapping import arranged
from dstm_jax.report.tables import write_table

matplotlib.use("agg")

HOSTILE = "</script><img src=x onerror=alert(1)> $\\frac{$ plum pear"
# The larger topic comes last, so that no order of appearance or size matches every numbering.
TEXTS = [HOSTILE, *FRUIT[1:], *["bolt nut gear"] * 39, "zorp the"]
COLUMNS = {
    "id": range(80),
    "team": ["<b>orchard</b>"] * 20 + ["works"] * 60,
    "opened": ["2024-01-15 09:30"] * 20 + ["2024-12-02T10:00Z"] * 60,
}


@pytest.fixture(scope="module")
def model():
    model = dstm.DualSparse(2, random_state=0).fit(dstm.Corpus.from_texts(TEXTS, min_documents=2))
    return model.name_topics({model.labels_[0]: HOSTILE})


def data_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page.html)[1])


def notes_of(page):
    return "".join(re.findall(r"<li>.*?</li>", page.html, re.S))


def test_the_page_has_the_models_numbers_words_and_documents(model):
    fruit, data = model.labels_[0], data_of(report.page(model, TEXTS, columns=COLUMNS))
    assert data["order"] == [1 - fruit, fruit]
    topic = data["topics"][fruit]
    assert (topic["title"], topic["documents"]) == (HOSTILE, 20)
    for words in topic["top"][:3], topic["telling"][:3]:
        assert {word for word, _ in words} == {"plum", "pear", "fig"}
    assert set(topic["focused"]) == {"plum", "pear", "fig"}
    assert topic["typical"] == [[1, "plum pear fig"]]  # the rest are much the same
    opened, team = data["breakdowns"]
    assert (opened["period"], opened["counts"][fruit]) == ("month", [20] + [0] * 11)
    assert (team["groups"], team["counts"][1 - fruit]) == (["works", "<b>orchard</b>"], [59, 0])


def test_every_model_has_a_page_before_and_after_saving(make, tmp_path):
    model = make().fit(FRUIT)
    model.save(tmp_path / "model.dstm")
    loaded = dstm.load(tmp_path / "model.dstm")
    assert data_of(report.page(loaded, FRUIT)) == data_of(report.page(model, FRUIT))
    assert [topic["documents"] for topic in data_of(report.page(loaded))["topics"]] == [20, 20]


@pytest.mark.parametrize("name", ["BTM", "STC", "RegLDA"])
def test_models_that_are_not_collapsed_have_a_page_too(name):
    model = getattr(dstm, name)(2, random_state=0).fit(FRUIT)
    topic = data_of(report.page(model, FRUIT))["topics"][model.labels_[0]]
    assert set(topic["title"].split(", ")) == {"plum", "pear", "fig"}


@pytest.mark.parametrize("n_topics", [1, 50])
def test_any_number_of_topics_has_a_map_without_overlaps(n_topics):
    counts = dstm.Corpus.from_texts(FRUIT).counts
    page = report.page(dstm.LDA(n_topics, random_state=0).fit(counts), counts)
    x, y, radius = np.transpose([topic["circle"] for topic in data_of(page)["topics"]])
    gaps = np.hypot(x - x[:, None], y - y[:, None]) - radius - radius[:, None]
    assert (gaps[~np.eye(n_topics, dtype=bool)] > 0).all()
    for sign in "are few for", "fewer than 5 documents", "nearly the same words":
        assert (sign in notes_of(page)) == (n_topics == 50)


def test_like_topics_are_neighbours_on_the_map():
    groups = np.arange(40) % 5
    distances = np.where(groups == groups[:, None], 0.8, 0.95) * (1 - np.eye(40))
    x, y = arranged(distances, np.full(40, 0.02)).T
    nearest = (np.hypot(x - x[:, None], y - y[:, None]) + np.eye(40)).argmin(1)
    assert (groups[nearest] == groups).all()


def test_tables_are_written_as_the_csv_module_would(tmp_path):
    texts = ["a,b", 'say "so"', "two\nlines", "one\rmore", "", " padded "]
    shares = np.array([0, 1, 0.5, 1e-6, 0.12, 0.9999999], np.float32)
    scores = np.array([-0.25, 100, -1e-9, 1.5, 0, 2 / 3])
    columns = {"a,": shares, "b": shares, "text": texts, "n": np.arange(-1, 5), "score": scores}
    write_table(tmp_path / "table.csv", columns)
    spelt = ["0", "1", "0.5", "0.000001", "0.12", "1"]
    cells = spelt, spelt, texts, range(-1, 5), ["-0.25", "100", "0", "1.5", "0", "0.666667"]
    csv.writer(expected := io.StringIO()).writerows([columns, *zip(*cells, strict=True)])
    assert (tmp_path / "table.csv").read_bytes().decode() == expected.getvalue()


def test_a_sound_fit_has_no_warning_and_a_poor_one_is_flagged():
    documents, _ = planted(6, 60, 10, 2000)
    model = dstm.LDA(6, random_state=0).fit(documents)
    assert notes_of(report.page(model, documents)) == ""
    assert "no word that the model knows" in notes_of(report.page(model, [["zorp"]]))
    with pytest.warns(UserWarning, match="not settled"):
        model.set_params(max_sweeps=2).fit([[*words, "dear"] for words in documents])
    assert re.search("had not settled.*--ignore dear", notes_of(report.page(model)), re.S)


@pytest.mark.parametrize(
    "days",
    [
        ("2024-01-02", "2024-12-25 23:59:00+05:00"),
        ("02/01/2024", "25/12/2024 9:30"),
        ("1/2/24", "12/25/24"),
        ("02.01.2024", "25.12.2024"),
        ("02/Jan/24 3:04 PM", "25/Dec/24 1:00 AM"),
        ("Jan 2, 2024", "Dec 25, 2024"),
        ("Tue, 2 January 2024", "Wed, 25 December 2024"),
        (pd.Timestamp(2024, 1, 2), pd.Timestamp(2024, 12, 25)),
    ],
)
def test_dates_are_read_however_they_are_written(model, days):
    table = report.topics_by(model, ["plum", "nut", "fig"], "DAY", {"day": [*days, None]})
    assert table.sum(axis=1).loc[lambda n: n > 0].to_dict() == {"2024-01": 1, "2024-12": 1}
    assert table.loc["2024-01", model.labels_[0]] == 1


def test_dates_that_read_two_ways_are_not_guessed(model):
    columns = {"day": ["01/02/2024", "03/04/2024"]}
    page = report.page(model, ["plum", "nut"], columns=columns)
    assert data_of(page)["breakdowns"] == []
    assert "day or the month first" in notes_of(page)


def test_many_groups_lose_no_document(model):
    table = report.topics_by(
        model, ["plum"] * 100, "who", {"who": [f"p{n % 50}" for n in range(100)]}
    )
    assert (len(table), table.index[-1], table.to_numpy().sum()) == (24, "(27 others)", 100)


def test_tables_share_the_models_numbers_and_names(model):
    fruit = model.labels_[0]
    row = report.topics_table(model, 3).loc[fruit]
    assert (row["documents"], row["name"], row.top_words) == (
        20,
        HOSTILE,
        " ".join(model.top_words(3)[fruit]),
    )
    words = report.words_table(model, 3)
    assert words.groupby("topic").word.agg(list).tolist() == model.top_words(3)
    assert (words.topic_given_word > 0.95).all()
    table = report.documents_table(model, pd.Series(["fig", "zorp"], index=[7, 9]))
    assert table[["text", "topic", "topic_name"]].T.to_dict("list") == {
        7: ["fig", fruit, HOSTILE],
        9: ["zorp", -1, ""],
    }
    np.testing.assert_array_equal(report.documents_table(model).topic_1, model.doc_topic_[:, 1])


def test_the_arrays_for_pyldavis_agree_with_one_another(model):
    arrays = report.ldavis_arrays(model, ["plum plum nut", "zorp"])
    assert arrays["doc_lengths"].tolist() == [3, 0]
    assert dict(zip(arrays["vocab"], arrays["term_frequency"], strict=True))["plum"] == 2
    assert (arrays["doc_topic_dists"] @ arrays["topic_term_dists"]).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("name", ["plot_topics", "plot_words", "plot_map", "plot_topics_by"])
def test_a_plot_shows_names_as_plain_text(model, name, tmp_path):
    more = (TEXTS, "team", COLUMNS) if name == "plot_topics_by" else ()
    figure = getattr(report, name)(model, *more)
    figure.set_size_inches(16, 6)
    figure.savefig(tmp_path / "plot.png")
    texts = [text.get_text() for text in figure.findobj(matplotlib.text.Text)]
    plt.close(figure)
    assert any(HOSTILE[:40] in text and str(model.labels_[0]) in text.split() for text in texts)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "inline"), [(1280, False), (390, False), (900, True)])
def test_the_page_works_in_a_browser_offline(model, tmp_path, width, inline):
    page, path = (
        report.page(
            model,
            [HOSTILE, *TEXTS[20:]],
            title=HOSTILE,
            by=["opened", "team"],
            columns={k: v[19:] for k, v in COLUMNS.items()},
        ),
        tmp_path / "report.html",
    )
    (report.Page(page._repr_html_()) if inline else page).save(path)
    fruit, events = str(model.labels_[0]), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": width, "height": 800})
        for event in "console", "pageerror", "dialog":
            tab.on(event, lambda what: events.append(what))
        tab.on("request", lambda request: events.append(request.url))
        tab.goto(path.as_uri())
        view = tab.frames[-1]

        assert view.inner_text("h1") == HOSTILE
        assert view.inner_text("#topic .number") != fruit
        view.click(f"#map [data-topic='{fruit}']")
        assert view.inner_text("#topic h2") == view.inner_text("blockquote p") == HOSTILE
        assert view.locator("mark").all_inner_texts() == ["plum", "pear"]
        view.fill("#search", "GEA")
        assert view.locator("#list .number").all_inner_texts() == [str(1 - int(fruit))]
        view.fill("#search", "zorp(")
        assert "No topic" in view.inner_text("#found")
        view.click(".wide .tabs >> text=team")
        assert view.locator("#grid thead .cut").all_inner_texts() == ["works", "<b>orchard</b>"]
        assert view.locator("img, main b:not(noscript b)").count() == 0
        assert view.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert events == [path.as_uri()]
