import csv
import gzip
import io
import json
import sys
import tracemalloc
from datetime import date, datetime
from types import SimpleNamespace

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dstm_jax import fetch_corpus, read_corpus
from dstm_jax.corpus.reading import read_batches, read_columns

CLEAN = {"id": ["007", "8", "9"], "Subject": ["rosé, plum pear", "", "NA"]}
TABLE = 'id,Subject\n007,"rosé, plum pear"\n8,\n9,NA\n'
ROWS = [["id", "Subject"], ["007", "rosé, plum pear"], [8, None], [], [9.0, "NA"]]
RECORDS = [{"id": "007", "Subject": "rosé, plum pear"}, {"id": 8}, {"Subject": "NA", "id": 9}]


def workbook(**sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content, *args, **options):
        if isinstance(content, str):
            content = content.encode(options.get("encoding", "utf-8"))
        (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return read_corpus(tmp_path / name, *args, **options)

    return read


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", 'id,Subject\n007,"rosé, plum pear"\n8,\n9,NA\n', {}),
        ("a.CSV", '\ufeffid,Subject\r\n007,"rosé, plum pear"\r\n\r\n8\r\n,\r\n9,NA,', {}),
        ("a.csv", "\nid;Subject\n007;rosé, plum pear\n8;\n9;NA\n", {}),
        ("a.csv", 'id,Subject\r007,"rosé, plum pear"\r8,\r9,NA\r', {"encoding": "cp1252"}),
        ("a.tsv", "id\tSubject\n007\trosé, plum pear\n8\t\n9\tNA\n", {"encoding": "utf-16"}),
        ("a.tsv", 'id\tSubject\n007\t"rosé, plum pear"\n8\t\n9\tNA\n', {}),
        ("a.csv.gz", TABLE, {}),
        ("a.tsv", TABLE, {}),
        ("a.csv", TABLE.encode("utf-16"), {}),
        ("a.csv", TABLE.encode("utf-16-le"), {}),
        ("a.txt", "id\tSubject\n007\trosé, plum pear\n8\t\n9\tNA\n".encode("utf-16"), {}),
        ("a.csv", 'id , Subject, \n007, "rosé, plum pear", \n8, , \n9, NA, \n', {}),
        ("a.csv", "Open, late\n" + TABLE, {"skip_rows": 1}),
        ("a.jsonl", "\n\n".join(map(json.dumps, RECORDS)), {}),
        ("a.log.gz", "\r".join(map(json.dumps, RECORDS)), {"format": "json"}),
        ("a.json", json.dumps(RECORDS, indent=1), {}),
        ("a.json", json.dumps({"count": 3, "tickets": RECORDS}), {}),
        ("a.parquet", pd.DataFrame(CLEAN).replace("", None).to_parquet(), {}),
        ("a.xlsx", workbook(Tickets=ROWS), {}),
        ("a.csv", workbook(May=[["other"]], June=ROWS), {"sheet": "june"}),
        ("a.dat", "id|Subject\n007|rosé, plum pear\n8|\n9|NA\n", {"delimiter": "|"}),
    ],
    ids=lambda value: value if str(value).startswith("a.") else "",
)
def test_saved_forms_of_one_table_agree(read, name, content, options):
    corpus = read(name, content, "subject", **options)
    assert corpus.columns == CLEAN
    assert corpus.vocabulary == ["na", "pear", "plum", "rosé"]


@given(st.lists(st.text(st.sampled_from('ab ,;"\n\r\t'), max_size=8), min_size=1, max_size=6))
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, texts):
    path, content = tmp_path_factory.mktemp("csv") / "a.csv", io.StringIO()
    csv.writer(content).writerows([("id", "text"), *enumerate(texts)])
    path.write_bytes(content.getvalue().encode())
    assert read_columns(path)["text"] == texts


def test_lines_are_whole_texts(read):
    corpus = read("a.txt", 'plum, "pear\r\n\nbolt\u2028nut\n')
    assert corpus.columns == {"text": ['plum, "pear', "bolt\u2028nut"]}


@pytest.mark.parametrize(
    ("content", "quoted", "texts"),
    [
        ('1\t"plum" pear\n2\tfig\n', None, ['"plum" pear', "fig"]),
        ('1\t"plum\npear"\n2\t"5"" bolt"\n', None, ["plum\npear", '5" bolt']),
        ('1\t"plum\n2\tbolt 5"\n', False, ['"plum', 'bolt 5"']),
        ('1\t"plum\n2\tbolt 5"\n', True, ["plum\n2\tbolt 5"]),
    ],
)
def test_quotation_marks_in_a_tsv(read, content, quoted, texts):
    assert read("a.tsv", content, 2, header=False, quoted=quoted).columns["2"] == texts


def test_a_lone_word_is_not_taken_for_the_header_in_silence(read):
    with pytest.warns(UserWarning, match="'plums', is taken for the header"):
        read("a.csv", "plums\nripe pears\n")
    assert read("a.csv", "plums\nripe pears\n", header=False).texts == ["plums", "ripe pears"]


def test_a_question_above_answers_is_the_header(read):
    with pytest.warns(UserWarning, match="is taken for the header"):
        assert len(read("a.csv", "What could we do better?\n" + "ripe plums\n" * 20)) == 20


def test_naming_the_text_column_settles_the_header(read):
    content = "What could we do better?\nripe plums, please\n"
    assert read("a.csv", content, "what could we do better?").texts == ["ripe plums, please"]


def test_a_very_long_field_is_read(read):
    assert read("a.csv", "text\n" + "plum " * 50_000).n_tokens == 50_000


def test_the_text_column_is_found_when_it_is_plain(read):
    assert read("a.csv", "day,title\n2 May 2020,ripe plum\n").text_column == "title"
    assert read("a.csv", "who, TEXT\nAnn Lee,ripe plum\n").text_column == "TEXT"
    assert read("a.csv", "who,said\nAnn Lee,the plums are ripe\n").text_column == "said"
    assert (
        read("a.csv", "评分,评论\n1,菜味道很棒送餐很及时\n", tokenizer=list).text_column == "评论"
    )
    assert list(read("a.csv", "a,a,text\n1,2,plum\n").columns) == ["a", "a.2", "text"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "title,body\nripe plum,ripe pear\n", "name the text column.*'title', 'body'"),
        ("a.csv", "id,text\n1,plum\n2,bolt, nut\n", "line 3: 3 fields"),
        ("a.csv", 'id,text\n1,"plum\n2,"pear, fig"\n', "line 2: .*quotation mark"),
        ("a.tsv", 'id\ttext\n1\t"plum\n2\tbolt 5"\n', "fewer rows if.*quoted"),
        ("a.csv", "ripe plum\nripe pear\n", "'ripe plum' the name of a column.*--no-header"),
        ("a.csv", "Ann,the plums are ripe\nBo,the pears are not\n", "name of a column"),
        ("a.jsonl", '{"text": "plum"}\n\n{"text": "pear",}\n', "line 3, column 1[67]: not JSON"),
        ("a.parquet", "PAR1 and no more", "not a sound Parquet"),
        ("a.csv", gzip.compress(TABLE.encode(), mtime=0)[:-9], "incomplete gzip"),
        ("a.csv", "text\nrosé café\n".encode() + b"ros\xe9\n", "not utf-8 text near.*ros"),
        ("a.xlsx", workbook(May=ROWS, June=ROWS[:3]), "'May', 'June'; choose one"),
        ("a.pdf", "%PDF", "cannot read .pdf"),
        ("a.csv", "id,text\n", "no records"),
        ("a.txt", "", "no records"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ambiguous_files_are_refused_with_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)


@pytest.mark.parametrize(
    ("name", "content", "note"),
    [
        ("a.csv", "Tickets\n" + TABLE, "starts on line 2"),
        ("a.csv", "Tickets of May,\n,\n" + TABLE, "starts on line 3"),
        ("a.csv", "sep=,\nExported:,2024-01-05\n" + TABLE, "starts on line 3"),
        ("a.csv", "Tickets, May\nid;Subject\n007;rosé, plum pear\n8;\n9;NA\n", "starts on line 2"),
        ("a.csv", TABLE + "Total,3\n", "last row, 'Total 3'"),
        ("a.csv", TABLE.replace("8,", "\ufeffid,Subject\n8,"), "repeat the header"),
        ("a.csv", TABLE.encode("cp1252"), "read as cp1252; if '.*rosé"),
        ("a.xlsx", workbook(Tickets=[[], ["Tickets"], *ROWS]), "starts on line 3"),
        ("a.xlsx", workbook(Notes=[["By Ann"]], Tickets=ROWS), "only the sheet 'Tickets'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_set_aside_or_guessed_is_named(read, name, content, note):
    with pytest.warns(Warning, match=note) as caught:
        assert read(name, content, "subject").columns == CLEAN
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("text\nplum, pear\nbolt, nut\nfig\n", {"text": ["plum, pear", "bolt, nut", "fig"]}),
        (",text\n0,plum\n1,pear\n", {"": ["0", "1"], "text": ["plum", "pear"]}),
        (
            'id,text\n1,"Ripe" plum\n2,5" bolt\n',
            {"id": ["1", "2"], "text": ['"Ripe" plum', '5" bolt']},
        ),
        (
            "text,n\ntotal,1\ntext,2\nTotal loss,3\n",
            {"text": ["total", "text", "Total loss"], "n": list("123")},
        ),
        (
            "id,,text\n1,a,plum\n2,b,fig\n",
            {"id": ["1", "2"], "": ["a", "b"], "text": ["plum", "fig"]},
        ),
        ("n;text\n1,5;plum\n2,5;fig\n", {"n": ["1,5", "2,5"], "text": ["plum", "fig"]}),
        (
            "Comment, if any\nplum\nfig, nut\nbolt\n",
            {"Comment, if any": ["plum", "fig, nut", "bolt"]},
        ),
        ("n;Comment, if any\n1,5;a plum\n", {"n": ["1,5"], "Comment, if any": ["a plum"]}),
        ("text\nplum\0\n", {"text": ["plum\0"]}),
    ],
)
def test_records_that_look_like_something_else_are_kept(read, content, columns):
    assert read("a.csv", content).columns == columns


@pytest.mark.parametrize("content", ["1,ripe plum\n2,ripe fig\n", "new,ripe plum\nnew,ripe fig\n"])
def test_a_first_row_like_the_others_is_a_record(read, content):
    with pytest.warns(UserWarning, match="no header"):
        assert read("a.csv", content).texts == ["ripe plum", "ripe fig"]


@pytest.mark.filterwarnings("ignore::UnicodeWarning")
@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(("cp1252", text) for text in ["price £5", "naïve “ok”", "50 €", "blåbær", "mañana"]),
        ("cp1250", "Drukarka nie działa, proszę o pomoc"),
        ("cp1251", "Принтер не работает"),
        ("cp932", "プリンターの紙詰まり"),
        ("gbk", "菜味道很棒"),
        ("mac_roman", "Größe ändern für Übersicht"),
    ],
)
def test_another_encoding_is_read_rightly_or_refused(tmp_path, encoding, text):
    (path := tmp_path / "a.txt").write_text(text, encoding)
    try:
        found = read_columns(path)
    except ValueError as error:
        found = read_columns(path, encoding=encoding) if "its encoding" in str(error) else None
    assert found == {"text": [text]}


@given(
    st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1), st.sampled_from([0, 50_000])
)
def test_utf8_is_never_read_as_anything_else(tmp_path_factory, text, n_before):
    path = tmp_path_factory.mktemp("text") / "a.txt"
    path.write_text("plum\n" * n_before + text, "utf-8")
    assert read_columns(path)["text"][-1] == text


def test_values_that_are_not_text_are_written_plainly(read):
    cells = [date(2024, 1, 5), datetime(2024, 1, 5, 9, 30), 0.1 + 0.2, 12345678901234, True]
    corpus = read("a.xlsx", workbook(A=[[*"abcde", "text"], [*cells, "plum"]]))
    row = ["2024-01-05", "2024-01-05 09:30:00", "0.3", "12345678901234", "TRUE", "plum"]
    assert [cell for [cell] in corpus.columns.values()] == row
    corpus = read("a.jsonl", '{"sum": 12.50, "tags": ["é", 1.5], "fields": {"text": "a plum"}}')
    assert corpus.columns == {"sum": ["12.50"], "tags": ['["é", 1.5]'], "fields.text": ["a plum"]}


def test_a_folder_gives_a_document_for_each_text_file(tmp_path):
    (tmp_path / "fruit").mkdir()
    for name, text in {
        "fruit/b.txt": "plum\npear",
        "a.TXT": "",
        ".hidden": "x",
        "c.png": "",
    }.items():
        (tmp_path / name).write_text(text, newline="")
    with pytest.warns(UserWarning, match="c.png"):
        columns = read_corpus(tmp_path).columns
    assert columns == {
        "file": ["a.TXT", "fruit/b.txt"],
        "folder": ["", "fruit"],
        "text": ["", "plum\npear"],
    }


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (TABLE, CLEAN),
        ("\n".join(map(json.dumps, RECORDS)), CLEAN),
        ("plum, pear\nbolt\n", {"text": ["plum, pear", "bolt"]}),
    ],
)
def test_standard_input_is_known_by_its_content(monkeypatch, content, columns):
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content.encode())))
    assert read_columns("-") == columns


@pytest.mark.parametrize("name", ["a.csv.gz", "a.tsv", "a.jsonl", "a.txt", "a.parquet"])
def test_batches_make_up_the_table_in_bounded_memory(tmp_path, name):
    table = pd.DataFrame(
        {"text": [f"plum {n}" + " pear" * 100 for n in range(20_000)], "id": "007"}
    )
    path = tmp_path / name
    {
        "a.csv.gz": lambda: table.to_csv(path, index=False),
        "a.tsv": lambda: table.to_csv(path, index=False, sep="\t"),
        "a.jsonl": lambda: table.to_json(path, lines=True, orient="records"),
        "a.txt": lambda: path.write_text("\n".join(table.text)),
        "a.parquet": lambda: table.to_parquet(path),
    }[name]()
    texts, n_read = table.text.tolist(), 0
    tracemalloc.start()
    for batch in read_batches(path, 300):
        assert batch["text"] == texts[n_read : n_read + 300]
        n_read += len(batch["text"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_read == len(texts)
    assert peak < sum(map(len, texts)) / 3


def test_a_public_corpus_comes_with_its_labels(monkeypatch):
    posts = ["From: a\nSubject: Ripe plums\n\nfig", "Subject: Re: Ripe plums\n", "Subject: Bolts\n"]
    found = SimpleNamespace(data=posts, target=[1, 1, 0], target_names=["tools", "fruit"])
    monkeypatch.setattr("sklearn.datasets.fetch_20newsgroups", lambda **_: found)
    corpus = fetch_corpus("20newsgroups-subjects", ignore=["ripe"])
    assert corpus.columns == {"label": ["fruit", "tools"], "text": ["Ripe plums", "Bolts"]}
    assert corpus.vocabulary == ["bolts", "plums"]
    assert fetch_corpus("20newsgroups").texts == posts
