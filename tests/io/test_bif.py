import gzip
import re

import numpy as np
import pytest

from fairbandit.causal.network import Network, Variable
from fairbandit.errors import FairbanditError
from fairbandit.io.bif import format_bif, read_bif

ROWS = """\
  (yes, 0) 0.1, 0.9;
  (yes, 1) 0.2, 0.8;
  (yes, 2.5) 0.3, 0.7;
  (no, 0) 0.4, 0.6;
  (no, 1) 0.5, 0.5;
  (no, 2.5) 0.5, 0.5;
"""
LAWN = f"""\
network lawn {{
}}
variable rain {{
  type discrete [ 2 ] {{ yes, no }};
}}
variable hose {{
  type discrete [ 3 ] {{ 0, 1, 2.5 }};
}}
variable grass {{
  type discrete [ 2 ] {{ wet, dry }};
}}
probability ( rain ) {{
  table 0.25, 0.75;
}}
probability ( hose ) {{
  table 0.5, 0.25, 0.25;
}}
probability ( grass | rain, hose ) {{
{ROWS}}}
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "net.bif"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_bif(path)

    return read


def assert_same(one, other):
    assert (one.variables, one.parents) == (other.variables, other.parents)
    for name, table in one.tables.items():
        np.testing.assert_array_equal(table, other.tables[name], strict=True)


def test_reads_and_writes_plain_bif(read):
    network = read(LAWN)
    assert network.parents == {"rain": (), "hose": (), "grass": ("rain", "hose")}
    assert network.variables["rain"] == Variable("rain", ("yes", "no"))
    assert network.variables["hose"].numbers == (0, 1, 2.5)
    assert network.tables["grass"][..., 0].tolist() == [[0.1, 0.2, 0.3], [0.4, 0.5, 0.5]]
    whole = LAWN.replace("2.5", "2")
    assert format_bif(read(whole), "lawn") == whole


SPELLINGS = {
    "gzip": gzip.compress(LAWN.encode()),
    "BOM and CRLF": "\ufeff" + LAWN.replace("\n", "\r\n"),
    "UTF-16": LAWN.encode("utf-16"),
    "no commas or bar": LAWN.replace(",", "").replace("|", ""),
    "tight": LAWN.replace("\n", "").replace(" [ 2 ] ", "[2]").replace(", ", ","),
    "comments": LAWN.replace(";", '; // it\'s "so"; }').replace("{", "{ /* a\n{ */"),
    "properties": LAWN.replace("{\n", '{\n property "a = (1, 2); b" ;\n property at http://x;\n'),
    "last property": LAWN.replace("};", "}; // note\n property weight = None ;"),
    "quotes": LAWN.replace("rain", '"rain"').replace("yes", '"yes"'),
    "rows reversed": LAWN.replace(ROWS, "\n".join(reversed(ROWS.splitlines()))),
    "table": LAWN.replace(ROWS, "table .1 .2 .3 .4 .5 .5 .9 .8 .7 .6 5e-1 .5;"),
    "default": LAWN.replace(ROWS, "default 0.5, 0.5;" + "".join(ROWS.splitlines()[:4])),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings(read, spelling):
    assert_same(read(SPELLINGS[spelling]), read(LAWN))


@pytest.mark.parametrize("levels", [(">=7.5", "<5"), ("1_1", "1_2"), ("Asy/Patch", "nan")])
def test_unquoted_values_that_are_not_numbers(read, levels):
    network = read(LAWN.replace("wet, dry", ", ".join(levels)))
    assert network.variables["grass"] == Variable("grass", levels, None)


def test_rounded_rows_are_renormalised(read):
    network = read(LAWN.replace("0.5, 0.25, 0.25", "0.333, 0.333, 0.333"))
    assert network.tables["hose"] == pytest.approx([1 / 3] * 3, abs=1e-15)


def test_any_labels_round_trip_exactly(read):
    labels = ("", " ", "a b", 'say "x"', "\\", '\\"', "a,b", "//", "/*", "{", ";", "|", "a\nb")
    labels += ("table", "property", "; property x;", "日本", "A", "a", "$1,000", "[1]", '"')
    random = np.random.default_rng(0)
    names = ("my (first) node", "property", "default")
    network = Network(
        {name: Variable(name, labels) for name in names},
        {name: names[:at] for at, name in enumerate(names)},
        {
            name: random.dirichlet(np.ones(len(labels)), (len(labels),) * at)
            for at, name in enumerate(names)
        },
    )
    assert_same(read(format_bif(network, "a name")), network)


AWKWARD = {
    "age in years": ("<=37", "(37, 60.5]", ">60.5", "(missing)"),
    "Age-in-years": ("1.5", "-2", "18-24", "1e3"),
    "age_in_years": ("Kadın", "日本", "中国", "table"),
    "table1": ("same for all",),
    "1": ("a, b", "a b", "A B", "007"),
}


def awkward():
    names, random = list(AWKWARD), np.random.default_rng(0)
    sizes = [len(levels) for levels in AWKWARD.values()]
    return Network(
        {name: Variable(name, levels) for name, levels in AWKWARD.items()},
        {name: tuple(names[:at]) for at, name in enumerate(names)},
        {name: random.dirichlet(np.ones(sizes[at]), sizes[:at]) for at, name in enumerate(names)},
    )


def test_any_labels_are_written_as_words_that_other_programs_take(read):
    text = format_bif(awkward(), "a name")
    assert_same(read(text), awkward())
    bare = read(re.sub("//.*", "", text))
    assert bare.variables["age_in_years"].levels == (
        "le_37",
        "from_37_to_60.5",
        "gt_60.5",
        "missing",
    )
    for name, variable in bare.variables.items():
        assert re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) and variable.size > 1
        assert all(re.fullmatch(r"-?\d+|[A-Za-z_][\w.-]*", x, re.ASCII) for x in variable.levels)


def test_labels_that_were_edited_since_are_read_as_they_are_now(read):
    network = read(format_bif(awkward(), "n").replace("le_37", "young"))
    assert next(iter(network.variables.values())).levels[0] == "young"


def test_other_programs_load_what_is_written(tmp_path):
    pyagrum, pgmpy = pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.readwrite")
    (path := tmp_path / "model.bif").write_text(format_bif(awkward(), "a name"))
    expected = awkward().tables["1"][1, 2, 3, 0]
    model = pgmpy.BIFReader(str(path)).get_model()
    assert model.check_model()
    assert model.get_cpds("_1").values[:, 1, 2, 3, 0] == pytest.approx(expected)
    given = dict(zip(model.get_cpds("_1").variables[1:], (1, 2, 3, 0), strict=True))
    loaded = pyagrum.loadBN(str(path))  # Its tables live only as long as it does.
    assert loaded.cpt("_1")[given] == pytest.approx(expected)


def test_reads_labels_without_quotes_as_pgmpy_writes_them(read):
    network = read("""network unknown {
}
variable home town {
    type discrete [ 2 ] { New York, it's 5" };
}
variable age (years) {
    type discrete [ 2 ] { (17.9, 30.0], [30, 99) };
}
probability ( home town | age (years) ) {
    ( [30, 99) ) 0.3, 0.7;
    ( (17.9, 30.0] ) 0.1, 0.9;

}
probability ( age (years) ) {
    table 0.5, 0.5 ;
}
""")
    assert network.variables["home town"].levels == ("New York", "it's 5\"")
    assert network.variables["age (years)"].levels == ("(17.9, 30.0]", "[30, 99)")
    assert network.tables["home town"].tolist() == [[0.1, 0.9], [0.3, 0.7]]


def test_a_code_page_is_named_and_can_be_set(tmp_path, caplog):
    (path := tmp_path / "n.bif").write_bytes(LAWN.replace("wet", "Kadın").encode("cp1254"))
    assert read_bif(path, "cp1254").variables["grass"].levels[0] == "Kadın"
    assert not caplog.messages
    read_bif(path)
    assert "is read as" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("0.2, 0.8", "0.2, 0.79", "node 'grass', row (yes, 1): the probabilities sum to 0.99"),
        ("0.2, 0.8", "-0.2, 1.2", "node 'grass', row (yes, 1): '-0.2' is not a probability"),
        ("0.2, 0.8", "NaN, 0.8", "'NaN' is not a probability"),
        ("0.2, 0.8", "1", "row (yes, 1): expected 2 probabilities, not 1"),
        ("0.25, 0.75", "0.25, 0.5", "node 'rain', table: the probabilities sum to 0.75"),
        ("(no, 0) 0.4, 0.6;", "", "node 'grass', row (no, 0): it is missing"),
        ("(no, 0)", "(no, 1)", "row (no, 1): it is given twice"),
        ("(no, 0)", "(no)", "expected 2 values"),
        ("(yes, 0)", "(yess, 0)", "Did you mean 'yes'?"),
        ("| rain", "| rainy", "no variable 'rainy' is declared. Did you mean 'rain'?"),
        ("| rain, hose", "| rain, rain", "the parent 'rain' twice"),
        ("( rain )", "( rain | grass )", "cycle"),
        ("( hose )", "( rain )", "the probabilities of 'rain' twice"),
        ("variable hose", "variable rain", "the variable 'rain' twice"),
        ("wet, dry", "wet, wet", "the value 'wet' twice"),
        ("[ 3 ]", "[ 4 ]", "declares 4 values but lists 3"),
        ("discrete [ 3 ]", "continuous", "node 'hose' is not of type"),
        ("probability ( rain ) {\n  table 0.25, 0.75;\n}", "", "block for 'rain'"),
        ("0.25, 0.75;", "0.25, 0.75", "line 14: expected ';'"),
        (ROWS + "}\n", ROWS, "cut short"),
        (LAWN, "", "empty"),
        (LAWN, "// nothing\n", "empty"),
        (LAWN, '<?xml version="1.0"?>\n<BIF VERSION="0.3">', "is XMLBIF"),
        (LAWN, "age,sex\n1,2\n", "line 1: expected BIF's"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(read, old, new, complaint):
    with pytest.raises(FairbanditError, match=r"^\S*net\.bif[^\n]*$") as caught:
        read(LAWN.replace(old, new))
    assert complaint in str(caught.value)


def test_a_huge_table_is_refused_before_it_is_allocated(read):
    names = [f"v{number}" for number in range(50)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    text += "".join(f"probability ({name}) {{ table 1, 0; }}" for name in names[1:])
    with pytest.raises(FairbanditError, match=r"node 'v0' needs .* the limit is"):
        read(text + f"probability (v0 | {', '.join(names[1:])}) {{ default 1, 0; }}")


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [("asia", 8, 8), ("insurance", 27, 52), ("alarm", 37, 46), ("link", 724, 1125)],
)
def test_published_networks(read, name, nodes, edges, shared):
    network = read_bif(shared / "networks" / f"{name}.bif")
    assert (len(network.variables), sum(map(len, network.parents.values()))) == (nodes, edges)
    assert_same(read(format_bif(network, name)), network)
