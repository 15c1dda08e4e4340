import pytest
from helpers import TYPES

from dhgeep import InputError

TEXT = """customer,code,Order date,q,p,Price,kind,paid,month,shipped,account
007,23084,02/05/2024,1,2.5,49.9,Rock and Roll,TRUE,05,03/05/2024,9007199254740993
7,85123A,15/05/2024,-1,2.5,50,sale,FALSE,05,01/06/2024,9007199254740992
8.0,23084.0,01/06/2024,1,0,100,refund,TRUE,06,02/06/2024,1
9,POST,20/12/2024,10,1,7,sale,FALSE,12,02/01/2025,2
"""
COLUMNS = TYPES | {"src": "customer", "dst": "code", "time": "Order date", "time_format": "%d/%m/%Y"}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("q > 0 and p > 0", "007 9"),
        ("q>0 & p>0", "007 9"),
        ("q < 0 or p == 0 AND kind = refund", "7 8.0"),
        (["q > 0", "kind == sale or kind == refund"], "8.0 9"),
        ("Order date >= 15/05/2024", "7 8.0 9"),
        ("order date < '2024-06-01'", "007 7"),
        ("shipped > 15/05/2024", "7 8.0 9"),
        ("shipped != 2024-06-01", "007 8.0 9"),
        ("kind != \u2018sale\u2019", "007 8.0"),
        ("Price >= 50", "7 8.0"),
        ("Price >= '50'", "7 8.0"),
        ("customer != 007", "7 8.0 9"),
        ("customer != 7", "007 8.0 9"),
        ("customer == 8", "8.0"),
        ("code != 23084", "7 9"),
        ("kind == Rock and Roll", "007"),
        ("kind == Rock and Roll and q > 0", "007"),
        ("kind <> 'a or b > c'", "007 7 8.0 9"),
        ("kind >= 's'", "7 9"),
        ("paid == true", "007 8.0"),
        ("month == 5", "007 7"),
        ("account == 9007199254740993", "007"),
    ],
)
def test_conditions_keep_the_rows_that_they_name(read, where, kept):
    assert read(TEXT, where=where, spelling="exact", **COLUMNS).ids["user"].to_pylist() == kept.split()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("Price >= $50", r"'\$50' is not a number"),
        ("Price >= '$50'", r"'\$50' is not a number"),
        ("Price != $50", "the column holds numbers"),
        ("Price >= 49,9", "not a number"),
        ("code > 100", "line 3, column 'code': '85123A' is not a number"),
        ("Order date >= last May", "cannot apply Order date >= last May"),
        ("Order date >= 05/15/2024", "does not fit"),
        ("kind > r", "in quotes"),
        ("kind != Refund", "writes it 'refund'"),
        ("kind != sale or refund", "name the column in each part"),
        ("customer != code", "not with another column"),
        ("0 < q < 5", "cannot read the condition"),
        ("q => 4", "cannot read the condition"),
        ("q > 0, p > 0", "cannot read the condition"),
        ("(q > 0 or p > 0) and q < 5", "cannot read the condition"),
    ],
)
def test_no_comparison_falls_back_to_text(read, where, message):
    with pytest.raises(InputError, match=message):
        read(TEXT, where=where, **COLUMNS)


def test_prices_with_a_sign_are_not_unequal_to_everything(read):
    with pytest.raises(InputError, match=r"line 2.*'\$0.00' is not a number"):
        read("src,dst,time,price\na,x,1,$0.00\n", where="price != 0", **TYPES)


def test_a_missing_value_matters_only_where_it_decides(read):
    text = "src,dst,time,q,p\na,x,1,1,\nb,x,2,0,0\n"
    assert read(text, where="q > 0 or p > 0", **TYPES).num_events == 1
    with pytest.raises(InputError, match="line 2, column 'p': the value is missing"):
        read(text, where="q > 0 and p > 0", **TYPES)


@pytest.mark.parametrize(
    ("cells", "where"),
    [
        (["2024-01", "2024-02"], "other >= 2024-02"),
        (["09:30", "13:00"], "other >= '12:00'"),
        (["2024-Q1", "2024-Q3"], "other >= 2024-Q2"),
        (["02/02/2023", "20/01/2024"], "other >= 15/01/2024"),
        (["2024-05-15 00:00:00", "2024-05-16 00:00:00"], "other != 2024-05-15"),
        (["1e-05", "2"], "other != 0.00001"),
    ],
)
def test_a_second_column_may_be_written_in_another_way_than_the_time(read, cells, where):
    text = "src,dst,time,other\na,x,1,{}\nb,x,2,{}\n".format(*cells)
    assert read(text, where=where, **TYPES).ids["user"].to_pylist() == ["b"]
