"""Tables as people save them give the expected result, or an error with the line and the value."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.logs import ReadOptions, is_log_file, read
from sim.units import SECOND

TIME_US = 1773498605 * SECOND
"""2026-03-14 14:30:05 UTC."""


@pytest.fixture
def read_table(tmp_path):
    def read_table(text, **options):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read([path], ReadOptions("table", **options))

    return read_table


def make_time_table(*values):
    return "time,prompt_tokens\n" + "".join(f'"{value}",5\n' for value in values)


@pytest.mark.parametrize(
    ("text", "skipped_count"),
    [
        ("time,prompt_tokens\n0.5,12500\n1234.25,900\n", 0),
        ("\ufefftime,prompt_tokens\r\n0.5,12500\r\n1234.25,900\r\n", 0),
        ("time,prompt_tokens\r0.5,12500\r1234.25,900\r", 0),
        (" Time , Prompt Tokens \n 0.5 , 12500 \n1234.25,900", 0),
        ("sep=;\ntime;promptTokens\n0,5;12.500\n1.234,25;900\n", 0),
        ("time\tprompt_tokens\n0,5\t12\u202f500\n1234,25\t900\n", 0),
        ('time,prompt_tokens\n0.5,"12,500"\n"1,234.25",900\n', 0),
        ("time|prompt_tokens\n0.5|12.5k\n1234.25|900.0\n", 0),
        ('Usage, "March\nTime\n\ntime,prompt_tokens\n\n0.5,12500\n,\n1234.25,900\n\n\n', 0),
        ("time,prompt_tokens\n1234.25,900,\n0.5,12500,\n", 0),
        ("Time (ms),prompt_tokens\n500,12500\n1234250,900\n", 0),
        ('time,note,prompt_tokens\n0.5,"a,\nb",12500\n1234.25,,900\n', 0),
        ("time,prompt_tokens\n0.5,12500\ntime,prompt_tokens\n1234.25,900\nTotal,13400\n", 2),
        ("time,prompt_tokens,model\n0.5,12500,m\n1234.25,900,m\n1300,12", 1),
    ],
)
def test_dialects_give_the_same_rows(read_table, tmp_path, text, skipped_count):
    log = read_table(text)
    assert is_log_file(tmp_path / "log.csv")
    assert log.content.time.tolist() == [500_000, 1_234_250_000]
    assert log.content.prompt.tolist() == [12_500, 900]
    assert log.skipped_lines == skipped_count


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-14T14:30:05Z", "2026-03-14 14:30:05", "2026-03-14T14:30:05.000000000"),
        *("2026-03-14T16:30:05+02:00", "2026-03-14 09:00:05-0530", "2026-03-14 15:30:05+01"),
        *("2026-03-14 14:30:05 UTC", "2026/03/14 14:30:05,000", "20260314 14:30:05"),
        *("14/03/2026 14:30:05", "3/14/2026 2:30:05 PM", "3/14/26 14:30:05", "14.03.2026 14:30:05"),
        *("14-Mar-26 14:30:05", "March 14th, 2026 at 2:30:05 pm", "Sat, 14 Mar 2026 14:30:05 GMT"),
        "Sat Mar 14 2026 15:30:05 GMT+0100 (Central European Standard Time)",
        *("1773498605", "1773498605000", "1773498605000000", "1773498605000000000"),
        *("1,773,498,605", "1773498605.0"),
    ],
)
def test_time_formats_give_the_same_instant(read_table, value):
    workload = read_table(make_time_table(value)).content
    assert (workload.origin, workload.time.tolist()) == (TIME_US, [0])


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        (("01/02/2026 00:00", "13/02/2026 00:00"), 12 * 86_400),
        (("02/01/2026 00:00", "02/13/2026 00:00"), 12 * 86_400),
        (("01.02.2026 00:00", "02.02.2026 00:00"), 86_400),
        (("1/1/2026 12:00 AM", "1/1/2026 12:00 PM"), 43_200),
        (("2026-03-14", "2026-03-14 00:00:07"), 7),
        (("2026-03-29T01:59:00+01:00", "2026-03-29T03:01:00+02:00"), 120),
        (("1773498605", "1773498606000"), 1),
    ],
)
def test_other_rows_resolve_an_ambiguous_time(read_table, values, seconds):
    assert read_table(make_time_table(*values)).content.time.tolist() == [0, seconds * SECOND]


def test_gap_equal_to_the_ttl_is_exact(read_table):
    for values in (("0.1", "300.1"), ("1773498605.123456", "1773498905.123456")):
        workload = read_table(make_time_table(*values)).content
        assert workload.end - workload.start == 300 * SECOND


def test_single_column_accepts_decimal_commas(read_table):
    assert read_table("time\n0,5\n1,250\n", prefix_tokens=9).content.end == 1_250_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            make_time_table("01/02/2026 09:00"),
            "line 2: time '01/02/2026 09:00' is ambiguous.*02 January",
        ),
        (make_time_table("14-03-26 09:00:00"), "line 2: .* is ambiguous"),
        (
            make_time_table("13/02/2026 09:00", "02/14/2026 09:00"),
            "line 3: .* swaps the day and the month",
        ),
        (make_time_table("2026-02-30 09:00:00"), "line 2: .* is not a date"),
        (make_time_table("2026-02-03 25:00:00"), "line 2: .* is not a time of day"),
        (make_time_table("2026-02-03"), "line 2: .* has no time of day"),
        (make_time_table("09:30:00"), "line 2: .* is not a date"),
        (make_time_table("2026-02-03 09:00 CST"), "line 2: .* has no offset"),
        (
            make_time_table("2026-02-03 09:00+02:00", "2026-02-03 09:00"),
            "line 3: .* has no time zone",
        ),
        (make_time_table("0001-01-01T00:00:00"), "line 2: .* is not a date from 1970"),
        (make_time_table("1773498605", "0"), "line 3: the time 0 is not a date"),
        (make_time_table("20260314143005"), "line 2: the time 20260314143005 is not a date"),
        (make_time_table("46082.39"), "line 2: .* a date saved as a number"),
        (make_time_table("1.7735E+12"), "line 2: .* rounded by a spreadsheet"),
        (make_time_table("5", "-1"), "line 3: the time -1 is not"),
        (make_time_table("5", "soon"), "line 3: time 'soon'"),
        (make_time_table("5", ""), "line 3: time is blank"),
        (make_time_table("0", "1,234"), "line 3: time '1,234' is ambiguous"),
        ("time;prompt_tokens\n0;5\n1.234;5\n", "line 3: time '1.234' is ambiguous"),
        ("time,prompt_tokens\n0,1.234\n", "line 2: prompt_tokens '1.234' is ambiguous"),
        ("time,prompt_tokens\n0.5,10.000\n", "line 2: prompt_tokens '10.000' is ambiguous"),
        ("time;prompt_tokens\n0,5;10,000\n", "line 2: prompt_tokens '10,000' is ambiguous"),
        ("time,prompt_tokens\n0,12.5\n", "line 2: prompt_tokens '12.5' is not a whole"),
        ("time,prompt_tokens\n0,1e30\n", "line 2: prompt_tokens '1e30' is not a number of tokens"),
        ('Title\ntime,x,prompt_tokens\n0,"a\nb",5\n\n1,c,-5\n', "line 6: prompt_tokens '-5'"),
        ("time,prompt_tokens,x\n0,5,a\n1,12,500,b\n", "line 3 has 4 cells"),
        ('time,prompt_tokens,x\n0,5,"a\n1,5,b\n2,5,c\n', "line 2 opens a quote"),
        (b"time,prompt_tokens,x\n0,5,caf\xe9\n", "line 2 is not UTF-8"),
        (b"PAR1 and no more", "corrupt Parquet"),
    ],
)
def test_ambiguous_or_invalid_value_raises_with_its_line(read_table, text, message):
    with pytest.raises(InputError, match=rf"log\.csv.*{message}"):
        read_table(text)


FRAGMENTS = ["1", "12", "2026", "000", "9" * 20, "Mar", "pm", "e", "k", "٣", *'.,;:/-+ TZ"\n']


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=9).map("".join), min_size=2, max_size=2)
)
def test_arbitrary_cells_give_a_workload_or_input_error(read_table, cells):
    try:
        workload = read_table("time\tprompt_tokens\n{}\t{}\n".format(*cells)).content
    except InputError as error:
        assert "log.csv" in str(error)
    else:
        assert workload.time.min() >= 0 <= workload.prompt.min()
