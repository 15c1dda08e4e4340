import pytest
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import InputError
from dhgeep.graph.metapaths import MOST, suggest_metapaths
from dhgeep.graph.schema import Relation, Schema, Step, is_cyclic


def schema_of(*triples):
    relations = tuple(Relation(*(t.split() if isinstance(t, str) else t)) for t in triples)
    return Schema(tuple(sorted({kind for r in relations for kind in (r.src_type, r.dst_type)})), relations)


ACADEMIC = schema_of("author writes paper", "paper cites paper", "paper published_in conference")
LOVE = schema_of("person loves person", "person loves pet", "pet eats food")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" writes / ^ writes ", "writes/^writes"),
        ("APPA", "writes/cites/^writes"),
        ("APCPA", "writes/published_in/^published_in/^writes"),
        (["writes", "^writes"], "writes/^writes"),
        ([("author", "writes", "paper"), "cites"], "writes/cites"),
        ("^author:writes:paper", "^writes"),
    ],
)
def test_spellings(written, meant):
    assert ACADEMIC.spell(ACADEMIC.path(written)) == meant


def test_an_ambiguous_name_shows_how_to_name_each():
    with pytest.raises(InputError, match="write person:loves:person or person:loves:pet"):
        LOVE.path("loves")
    assert LOVE.spell(LOVE.path("loves/eats")) == "person:loves:pet/eats"


def test_a_path_that_does_not_chain_names_the_step_and_both_types():
    schema = schema_of("person works_at company", "company makes product")
    with pytest.raises(InputError, match="step 3 of the path, makes, starts at company, but step 2 ends at person"):
        schema.path("works_at/^works_at/makes")


@pytest.mark.parametrize(
    "text", ["", "/", "writes/", "^^writes", "a:b", "<writes", "AXA", "wrote", "cites/" * 40 + "cites"]
)
def test_bad_paths(text):
    with pytest.raises(InputError):
        ACADEMIC.path(text)


NAMES = st.text("aAB /^:<>\n", min_size=1, max_size=4)


@given(st.lists(st.tuples(NAMES, NAMES, NAMES), min_size=1, max_size=4, unique=True), st.booleans())
def test_any_names_can_be_spelled_and_read_back(triples, reverse):
    schema = schema_of(*triples)
    step = Step(schema.relations[0], reverse)
    for path in ((step,), (step, step.flipped(), step)):
        assert schema.path(schema.spell(path)) == path


@given(st.lists(st.sampled_from(["writes", "cites", "/", "^", ":", "<", ">", " ", "A", "P", "paper"])).map("".join))
def test_any_text_is_a_path_that_chains_or_an_input_error(text):
    try:
        path = ACADEMIC.path(text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert ACADEMIC.path(ACADEMIC.spell(path)) == path


def test_suggested_metapaths_include_the_papers():
    found = suggest_metapaths(dict.fromkeys(ACADEMIC.relations, 5))
    assert ACADEMIC.path("APA") in found
    assert ACADEMIC.path("APCPA") in found


def test_suggestions_stay_few_and_cover_a_rare_type():
    sizes = {Relation("x", f"r{i}", "x"): 100 + i for i in range(300)} | {Relation("x", "rare", "y"): 1}
    found = suggest_metapaths(sizes)
    assert len(found) == MOST
    assert all(map(is_cyclic, found))
    assert any(step.end == "y" for path in found for step in path)
