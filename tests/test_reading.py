import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dstm_jax import read_corpus
from dstm_jax.corpus.reading import read_columns

CLEAN = {"id": ["007", "8", "9"], "Subject": ["rosé, plum pear", "", "NA"]}


@pytest.fixture
def read(tmp_path):
    def read(name, content, *args, **options):
        (tmp_path / name).write_bytes(content.encode(options.get("encoding", "utf-8")))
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
        ("a.dat", "id|Subject\n007|rosé, plum pear\n8|\n9|NA\n", {"delimiter": "|"}),
    ],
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
    assert read_columns(path, "utf-8", None, True, None)["text"] == texts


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


def test_a_very_long_field_is_read(read):
    assert read("a.csv", "text\n" + "plum " * 50_000).n_tokens == 50_000


def test_the_text_column_is_found_when_it_is_plain(read):
    assert read("a.csv", "day,title\n2 May 2020,ripe plum\n").text_column == "title"
    assert read("a.csv", "who, TEXT\nAnn Lee,ripe plum\n").text_column == " TEXT"
    assert list(read("a.csv", "a,a,text\n1,2,plum\n").columns) == ["a", "a.2", "text"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "title,body\nripe plum,ripe pear\n", "name the text column.*'title', 'body'"),
        ("a.csv", "id,text\n1,plum\n2,bolt, nut\n", "line 3: 3 fields"),
        ("a.csv", "Tickets\nid,text\n1,plum\n", "title above the header"),
        ("a.csv", 'id,text\n1,"plum\n2,pear\n', "line 2: .*quotation mark"),
        ("a.csv", "Tickets,\nid,text\n1,ripe plum\n", "title above the header"),
        ("a.tsv", 'id\ttext\n1\t"plum\n2\tbolt 5"\n', "2 rows if.* 3 if.*quoted"),
        ("a.csv", "id,text\n", "no records"),
        ("a.txt", "", "no records"),
        ("a.xlsx", "PK", "cannot read .xlsx"),
    ],
)
def test_ambiguous_files_are_refused_with_the_cause(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_never_misread(tmp_path, encoding):
    (tmp_path / "a.csv").write_text("text\nrosé\n", encoding)
    with pytest.raises(ValueError, match="give its encoding"):
        read_corpus(tmp_path / "a.csv")
