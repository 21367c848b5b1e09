import codecs
import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from examples import FRUIT

import dstm_jax as dstm
from dstm_jax.cli.main import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A folder with a table in it. JAX is set up already, so `configure` has nothing to do."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dstm, "configure", lambda *_, **__: None)
    write(
        "in.csv",
        [["id", "topic", "subject"], *([f"{i:03}", "old", t] for i, t in enumerate(FRUIT))],
    )


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def read(name):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def dstm_(command):
    return main(command.split())


def test_fit_prints_topics_and_writes_a_row_for_each_record(capsys):
    assert dstm_("fit in.csv --topics 2 --out out") == 0
    printed = capsys.readouterr()
    listed = [set(line.split()[3:6]) for line in printed.out.splitlines()[1:]]
    assert {"fig", "pear", "plum"} in listed
    assert "Fitted 40 documents" in printed.err

    model, rows = dstm.load("out/model.dstm"), read("out/documents.csv")
    assert " ".join(rows[0]) == "id input_topic subject topic topic_0 topic_1 theme"
    assert [(row["id"], row["subject"]) for row in rows] == [
        (f"{i:03}", t) for i, t in enumerate(FRUIT)
    ]
    assert [int(row["topic"]) for row in rows] == model.labels_.tolist()
    np.testing.assert_allclose(
        [float(row["topic_1"]) for row in rows], model.doc_topic_[:, 1], atol=1e-6
    )
    topic = read("out/topics.csv")[int(rows[0]["topic"])]
    assert topic["documents"] == "20"
    assert set(topic["top_words"].split()[:3]) == {"fig", "pear", "plum"}


def test_apply_uses_the_saved_column_and_keeps_text_as_text():
    dstm_("fit in.csv --topics 2 --out out")
    cells = ["=plum()", "-5", "+gear", "@bolt", "", " =nut"]
    write("new.csv", [["=text", "subject"], *(["plum pear fig", cell] for cell in cells)])
    assert dstm_("apply out/model.dstm new.csv --out new") == 0
    rows = read("new/documents.csv")
    assert [row["subject"] for row in rows] == ["'=plum()", "-5", "'+gear", "'@bolt", "", "' =nut"]
    assert "'=text" in rows[0]
    assert [int(row["topic"]) for row in rows] == dstm.load("out/model.dstm").predict(
        cells
    ).tolist()


def test_names_typed_into_topics_csv_reach_the_new_rows_and_their_report():
    dstm_("fit in.csv --topics 2 --out out")
    rows = [
        row | {"name": "=Früchte" * ("fig" in row["top_words"].split()[:3])}
        for row in read("out/topics.csv")
    ]
    write("out/topics.csv", [rows[0], *(row.values() for row in rows)])
    write(
        "new.csv", [["SUBJECT", "body"], ["ripe plum", "a b"], ["nut", "bolt nut"], ["zorp", "c d"]]
    )
    assert dstm_("apply out/model.dstm new.csv --names out/topics.csv --report --out new") == 0
    assert [row["topic_name"] for row in read("new/documents.csv")] == ["'=Früchte", "", ""]
    assert Path("new/documents.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert "=Früchte" in Path("new/report.html").read_text("utf-8")


def test_without_a_number_of_topics_one_is_chosen(capsys):
    assert dstm_("fit in.csv") == 0
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_a_pooled_fit_still_gives_a_row_for_each_record():
    write("by.csv", [["who", "text"], *([f"p{i // 4}", text] for i, text in enumerate(FRUIT))])
    assert dstm_("fit by.csv --topics 2 --pool-by WHO --out out") == 0
    assert len(dstm.load("out/model.dstm").labels_) == 10
    topics = [row["topic"] for row in read("out/documents.csv")]
    assert topics in (["0"] * 20 + ["1"] * 20, ["1"] * 20 + ["0"] * 20)
    assert [row["documents"] for row in read("out/topics.csv")] == ["20", "20"]


def test_standard_input_is_read_and_never_overwritten(monkeypatch, capsys):
    for name, status in ("in.csv", 0), ("out/documents.csv", 2):
        with Path(name).open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            assert dstm_("fit - --topics 2 --out out") == status
    assert "overwrite the input" in capsys.readouterr().err
    assert len(read("out/documents.csv")) == 40


def test_the_stop_word_file_has_its_own_encoding():
    Path("wide.txt").write_text("rosé plum\npear café fig\n" * 9, "utf-16")
    Path("stop.txt").write_text("rosé", "utf-8")
    flags = "--encoding utf-16 --stop-words stop.txt --ignore Café,fig"
    assert dstm_(f"fit wide.txt --topics 2 --out out {flags}") == 0
    assert dstm.load("out/model.dstm").vocabulary_.tolist() == ["pear", "plum"]


def test_flags_reach_the_model_and_the_tokeniser():
    Path("stop.txt").write_text("plum\nGear\n")
    flags = "--seed 3 --max-topics none --doc-selection 2 5 --list-length 6 --stop-words stop.txt"
    assert dstm_(f"fit in.csv --topics 2 --out out {flags}") == 0
    model = dstm.load("out/model.dstm")
    assert (model.seed_, model.max_topics, model.doc_selection) == (3, None, (2, 5))
    assert model.list_length == 6
    assert model.vocabulary_.tolist() == ["bolt", "fig", "nut", "pear"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.csv --topics 2", "absent.csv"),
        ("fit in.csv --topics 0", "--topics"),
        ("fit in.csv --topics many", "--topics"),
        ("fit in.csv --topics 2 --model nmf", "nmf"),
        ("fit in.csv --topics 2 --text-column body", "'subject'"),
        ("fit in.csv --topics 2 --min-documents 99", "remove all"),
        ("fit in.csv --topics 2 --model lda --rule sets", "--rule does not apply"),
        ("fit in.csv --topics 2 --max-topics few", "max_topics"),
        ("fit in.csv --topics 2 --encoding klingon", "klingon"),
        ("fit in.csv --topics 2 --stop-words klingon", "klingon"),
        ("fit in.csv --topics 2 --by team", "no column 'team'"),
        ("fit in.csv --topics 2 --pool-by team", "no column 'team'"),
        ("fit in.csv --topics 2 --sheet May", "not a workbook"),
        ("fit in.csv --topics 2 --out in.csv", "is a file"),
        ("apply in.csv in.csv --out out", "not a dstm-jax model"),
    ],
)
def test_a_mistake_gives_one_line_and_status_2(command, cause, capsys):
    assert dstm_(command) == 2
    printed = capsys.readouterr()
    assert printed.out == ""
    [line] = printed.err.splitlines()
    assert cause in line


def test_a_failed_run_leaves_earlier_output_as_it_was(monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    def contents():
        return {path: path.read_bytes() for path in Path("out").iterdir()}

    dstm_("fit in.csv --topics 2 --out out")
    before = contents()
    assert dstm_("fit out/documents.csv --topics 2 --out out") == 2
    monkeypatch.setattr("dstm_jax.cli.jobs.write_table", fail)
    assert dstm_("fit in.csv --topics 1 --out out") == 2
    assert contents() == before


@pytest.mark.slow
def test_the_demo_finds_topics_in_a_fresh_process():
    command = [Path(sys.executable).with_name("dstm"), "demo", "--out", "demo"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert any(
        {"random", "continuous"} <= set(line.split()) for line in printed.stdout.splitlines()
    )
    assert "warning" not in printed.stderr.lower()
    assert len(read("demo/documents.csv")) > 1000
    assert "<title>Topics in SciPy" in Path("demo/report.html").read_text("utf-8")


def test_fit_and_apply_load_no_heavy_module():
    heavy = "sklearn pandas scipy.stats scipy.optimize scipy.spatial matplotlib numpyro rich"
    script = (
        "import sys\n"
        "from dstm_jax.cli.main import main\n"
        "assert main('fit in.csv --by topic --out out'.split()) == 0\n"
        "assert main('apply out/model.dstm in.csv --report --out new'.split()) == 0\n"
        "print(*sys.modules)\n"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]
    assert not set(heavy.split()) & set(loaded.split())


def test_importing_changes_no_setting_and_loads_nothing_heavy():
    script = (
        "import sys, dstm_jax.cli.main\n"
        "assert not {'jax', 'sklearn'} & set(sys.modules)\n"
        "import jax\n"
        "before = dict(jax.config.values)\n"
        "dstm_jax.DualSparse, dstm_jax.configure\n"
        "assert before == jax.config.values and 'numpyro' not in sys.modules\n"
        "dstm_jax.configure(cpu_devices=3, compile_cache=False)\n"
        "print(len(jax.devices('cpu')))\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3"
