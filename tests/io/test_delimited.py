"""Text as programs write it: quotes, comments, other delimiters, and headers that are missing or short."""

import pytest
from helpers import TYPES, rows_of

from dhgeep import InputError

PLACES = TYPES | {"src": 1, "dst": 2, "time": 3, "header": False}
EXPECTED = [("1", "20", 5), ("2", "21", 6), ("1", "22", 7)]


def triples(graph):
    return sorted((src, dst, time) for _, src, _, _, dst, time in rows_of(graph))


def songs(delimiter, titles):
    rows = [(f"u{n}", titles.get(n, f"song {n}"), str(n)) for n in range(400)]
    return "".join(delimiter.join(row) + "\n" for row in [("src", "dst", "time"), *rows])


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_a_stray_quote_swallows_no_rows(read, delimiter):
    text = songs(delimiter, {100: '"Blue Mix', 208: 'Single 12"'})
    with pytest.raises(InputError, match=r"line 102: a quote opens here.*--no-quotes"):
        read(text, **TYPES)
    graph = read(text, quotes=False, **TYPES)
    assert graph.num_events == 400
    assert {'"Blue Mix', 'Single 12"'} < set(graph.ids["item"].to_pylist())


def test_a_stray_quote_in_a_column_that_is_not_read_swallows_no_rows(read):
    text = "src,title,dst,time\n" + 'a,"Blue Mix,x,1\nb,plain,y,2\nc,Single 12",z,3\n'
    with pytest.raises(InputError, match="line 2: a quote opens here"):
        read(text, **TYPES)


def test_a_tsv_keeps_the_quotes_of_a_title_or_is_refused(read):
    with pytest.raises(InputError, match=r"line 7.*--no-quotes"):
        read(songs("\t", {5: '"Heroes" (live)'}), **TYPES)
    assert 'Single 12"' in read(songs("\t", {5: 'Single 12"'}), **TYPES).ids["item"].to_pylist()


def test_reviews_of_several_lines_are_cells_even_where_one_looks_like_rows(read):
    looks_like_rows, prose = 'a,x,1,"Good\nred, green, blue, grey"\n', 'b,y,2,"Fine.\nThanks"\n'
    assert read("src,dst,time,review\n" + looks_like_rows + prose, **TYPES).num_events == 2
    assert read("src,dst,time,review\n" + looks_like_rows, quotes=True, **TYPES).num_events == 1


HEADERLESS = {
    "snap": "# Directed graph: 5 nodes, 3 edges\n#FromNode\tToNode\tTime\n1\t20\t5\n2\t21\t6\n1\t22\t7\n",
    "konect": "% asym positive\n% 3 2 3\n1 20 5 \n2 21  6\n1\t22 7\n",
    "tight comments": "#Nodes: 5 Edges: 3\n#Generated 2024-01-01\n1,20,5\n2,21,6\n1,22,7\n",
    "spaces and a tab": "1 20\t5\n2 21\t6\n1 22\t7\n",
    "matrix market": "%%MatrixMarket matrix coordinate integer general\n2 22 3\n1 20 5\n2 21 6\n1 22 7\n",
    "many comments": "# licence\n" * 80 + "1,20,5\n2,21,6\n1,22,7\n",
    "movielens": "1::20::5\n2::21::6\n\n1::22::7\n",
    "aligned": "  1   20  5\n  2   21  6\n  1   22  7\n",
    "decimal commas": "1;20;5;4,5\n2;21;6;3\n1;22;7;1,5\n",
}


@pytest.mark.parametrize("form", HEADERLESS)
def test_edge_lists_without_a_header(read, form):
    assert triples(read(HEADERLESS[form], **PLACES)) == sorted(EXPECTED)


WITH_HEADER = {
    "comments": "# exported today\n% by us\nsrc,dst,time\n1,20,5\n2,21,6\n1,22,7\n",
    "numpy": "# src dst time\n1 20 5\n2 21 6\n1 22 7\n",
    "colons": "src::dst::time\n1::20::5\n2::21::6\n1::22::7\n",
    "jodie": "src,dst,time,features\n1,20,5,0.1,0.2,0.3\n2,21,6,0.1,0.2,0.3\n1,22,7,0.1,0.2,0.3\n",
    "one more cell": "src,dst,time\n1,20,5,0.1\n2,21,6,0.1\n1,22,7,0.1\n",
    "trailing commas": "src,dst,time\n1,20,5,\n2,21,6,\n1,22,7,\n",
    "r": '"src" "dst" "time"\n"1" 1 20 5\n"2" 2 21 6\n"3" 1 22 7\n',
    "r, sampled": 'src\tdst\ttime\n"38"\t1\t20\t5\n"4"\t2\t21\t6\n"17"\t1\t22\t7\n',
    "joined files": "src,dst,time\n1,20,5\n\ufeffsrc,dst,time\n2,21,6\nsrc,dst,time\n1,22,7\n",
}


@pytest.mark.parametrize("form", WITH_HEADER)
def test_other_common_forms(read, form):
    assert triples(read(WITH_HEADER[form], **TYPES)) == sorted(EXPECTED)


@pytest.mark.parametrize(
    ("header", "columns"),
    [("#user,item,time", ("#user", "item", "time")), ("#user,item,time", (1, 2, 3)), ("# user,item,time", (1, 2, 3))],
)
def test_a_header_may_begin_like_a_comment(read, header, columns):
    roles = dict(zip(("src", "dst", "time"), columns, strict=True))
    assert triples(read(header + "\n1,20,5\n2,21,6\n1,22,7\n", **roles, **TYPES)) == sorted(EXPECTED)


def test_a_hashtag_is_no_comment(read):
    assert triples(read("#metoo,u1,5\n#art,u2,6\n", **PLACES)) == [("#art", "u2", 6), ("#metoo", "u1", 5)]


def test_any_delimiter_can_be_named(read):
    assert triples(read("src~dst~time\n1~a,b~5\n", delimiter="~", **TYPES)) == [("1", "a,b", 5)]
    assert triples(read("1<>a<>5\n", delimiter="<>", **PLACES)) == [("1", "a", 5)]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("6,2,4,1289241912\n6,5,2,1289241942\n", {"src": "1", "dst": "2", "time": "4"}, "header.*--no-header"),
        ("u1,i1,2024-01-01\nu2,i1,2024-01-02\n", {"src": 1, "dst": 2, "time": 3}, "header.*--no-header"),
        ("ann,tea\nbob,tea\n", {"src": 1, "dst": 2, "time": None}, "header.*--no-header"),
        ("1,5;2,5\n3,5;4,5\n", {"src": 1, "dst": 2, "time": None, "header": False}, "--delimiter ',' or ';'"),
        ("src,dst,time\n4,1,20,5\n9,2,21,6\n12,1,22,7\n", {}, "first or the last column"),
        ("src dst time\na b 2024-01-01 10:00\na c 2024-01-01 11:00\n", {}, "4 cells, where 3"),
        ("src,dst,price,time\nu1,p1,4,50,1000\nu1,p2,3,20,1001\n", {}, "5 cells, where 4"),
        ("u1,i1,Jan 01 2024\n", {"src": 1, "dst": 2, "time": 3, "time_format": "%b %d %Y"}, "--no-header"),
        ("src::dst::time\n1::20::5\n2::21\n", {}, "line 3: 2 cells"),
    ],
)
def test_doubt_about_the_layout_is_refused(read, text, columns, message):
    with pytest.raises(InputError, match=message):
        read(text, **TYPES, **columns)


def test_a_header_of_numbers_can_be_vouched_for(read):
    assert triples(read("0,1,2\n0,1,5\n", src="0", dst="1", time="2", header=True, **TYPES)) == [("0", "1", 5)]
