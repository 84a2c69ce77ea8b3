import csv
import shutil
import subprocess

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from losslab.phrases import printable
from losslab.report.table import Spread, Table, to_latex, to_markdown

AWKWARD = [
    "<script>alert(1)</script>",
    r"\input{x} 50% #1 a&b ~^_",
    r"$\frac{a$",
    "a|b `c` *d* _e_ [f](g) &amp; ~~h~~",
    "=1+1",
    "[2]",
    "* x -- y",
    "two\nlines",
    "trailing\\",
]


def one_column(*cells):
    return Table("t", "T", "", ["name"], [[cell] for cell in cells])


@given(st.text("ab_*`[]()<>|\\$&~!#;-\n猫 ", min_size=1).map(lambda text: text.strip(" ")).filter(bool))
@example(" ".join(AWKWARD))
def test_a_markdown_parser_reads_back_the_text_and_no_markup(text):
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(to_markdown(one_column(text)))
    _, cell = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", printable(text))]


def test_latex_escapes():
    row = to_latex(one_column(r"[\a] $x_1$ & 5% #~^{}<|>")).splitlines()[4]
    assert row == (
        r"{[}\textbackslash{}a{]} \$x\_1\$ \& 5\% \#\textasciitilde{}\textasciicircum{}\{\}"
        r"\textless{}\textbar{}\textgreater{} \\"
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    table = to_latex(Table("t", "T", "", ["a_b", "f1"], [[name, Spread(-0.5, 0.1)] for name in AWKWARD]))
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "t.tex").write_text(source)
    command = ["pdflatex", "-draftmode", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout


def test_csv_keeps_full_precision_and_negative_numbers_but_no_formulas(tmp_path):
    rows = [["=1+1", Spread.of([1 / 3, None])], ["猫", Spread.of([-1.0, -3.0])]]
    table = Table("t", "T", "", ["@name", "f1"], rows)
    table.write(tmp_path)
    assert list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())) == [
        ["'@name", "f1", "f1 sd"],
        ["'=1+1", str(1 / 3), ""],
        ["猫", "-2.0", str(2**0.5)],
    ]
    assert table.shown() == [["=1+1", "0.3333"], ["猫", "-2.0000 ± 1.4142"]]
