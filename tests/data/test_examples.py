import csv
import gzip
import io
import json
import os

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparsify import InputError
from sparsify.data.examples import Columns, as_single_texts, read_examples

ROWS = [{"text": 'Café, "quoted"; and\nbroken', "label": "1"}, {"text": "plain", "label": "0"}]


def read(tmp_path, content, name="data.anything", **columns):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [(each.text, each.pair, each.label) for each in read_examples(path, Columns(**columns))]


def delimited(rows, delimiter=","):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue()


def parquet(rows):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), stream)
    return stream.getvalue()


FORMS = {
    "CSV": delimited(ROWS),
    "TSV": delimited(ROWS, "\t"),
    "semicolons": delimited(ROWS, ";"),
    "byte-order mark": delimited(ROWS).encode("utf-8-sig"),
    "UTF-16": delimited(ROWS, "\t").encode("utf-16"),
    "Windows-1252": delimited(ROWS).encode("cp1252"),
    "header in capitals": delimited(ROWS).replace("text,label", " TEXT , Label"),
    "title and empty rows": f"Reviews, exported today\n\n{delimited(ROWS)},\n\n",
    "title with a column's name": f"Text,\n{delimited(ROWS)}",
    "Excel's separator line": "sep=;\r\n" + delimited(ROWS, ";"),
    "gzipped": gzip.compress(delimited(ROWS).encode()),
    "gzipped Parquet": gzip.compress(parquet(ROWS)),
    "R's row numbers": '"text"\t"label"\n"1"\t"Café, ""quoted""; and\nbroken"\t1\n"2"\t"plain"\t0\n',
    "two files joined, each with its mark": b"".join(delimited([row]).encode("utf-8-sig") for row in ROWS),
    "two files joined, in two orders": delimited(ROWS[:1]) + "Label,Text\n0,plain\n",
    "a count of tokens": delimited([row | {"tokens": 18.0} for row in ROWS]),
    "words beside the text": json.dumps([row | {"tokens": ["a", "b"], "tags": ["film"]} for row in ROWS]),
    "a column named data": "\n".join(json.dumps(row | {"data": []}) for row in ROWS),
    "nanoseconds": parquet([row | {"at": pyarrow.scalar(1, pyarrow.timestamp("ns"))} for row in ROWS]),
    "two files joined": delimited(ROWS[:1]) + delimited(ROWS[1:]),
    "old Mac line ends": delimited(ROWS).replace("\r\n", "\r"),
    "JSON by columns": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "pandas' JSON": json.dumps({key: {at: row[key] for at, row in enumerate(ROWS)} for key in ROWS[0]}),
    "pandas' split JSON": json.dumps({"columns": list(ROWS[0]), "data": [list(row.values()) for row in ROWS]}),
    "JSON": json.dumps(ROWS, indent=2),
    "JSON under a key": json.dumps({"data": ROWS}),
    "JSON Lines": "\n".join(map(json.dumps, ROWS)) + "\n\n",
    "JSON under a comment": "// exported today\n" + json.dumps(ROWS),
    "pasted with its fence": f"```csv\n{delimited(ROWS)}```\n",
    "Parquet": parquet(ROWS),
}


@pytest.mark.parametrize("name", ["data", "data.txt", "data.CSV"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_examples(tmp_path, form, name):
    assert read(tmp_path, FORMS[form], name) == [(row["text"], None, row["label"]) for row in ROWS]


@given(st.lists(st.text('ab ,;"\n\t|', min_size=1).map(lambda text: f"a{text}b"), min_size=1), st.sampled_from(",;\t"))
def test_any_text_survives_a_table(tmp_path_factory, texts, delimiter):
    content = delimited([{"label": index, "text": text} for index, text in enumerate(texts)], delimiter)
    assert [text for text, _, _ in read(tmp_path_factory.getbasetemp(), content)] == texts


@pytest.mark.parametrize(
    "lines",
    [
        ["First, we eat.", "Then, we sleep."],
        ["Read the title, text, and notes.", "Then stop.", "Go on."],
        ['"Stop," she said.', "[music] plays"],
        ["[1] A note.", "{braces} too"],
        ["[[Rome]] is old.", "So is Athens."],
        ['["Sic"] he wrote.', "And left."],
        ["Sit, review, and rest", "Stand, walk, and run", "Sleep"],
        ["Fine.", "Review", "Poor."],
        ["It cost 1,000 euros.", "We paid 2,500."],
    ],
)
def test_prose_is_not_taken_for_a_table(tmp_path, lines):
    assert [text for text, _, _ in read(tmp_path, "\r\n\r\n".join(lines))] == lines


SQUAD = {"data": [{"paragraphs": [{"context": "c", "qas": [{"question": "q", "answers": [{"text": "c"}]}]}]}]}


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        ("sentence1\tsentence2\tscore\na\tb\t2,5\n", {}, ("a", "b", "2,5")),
        ('sentence\tlabel\n"unclosed\t1\n', {}, ('"unclosed', None, "1")),
        ('text\n"a, b"\n', {}, ("a, b", None, None)),
        (json.dumps(SQUAD), {}, ("q", "c", [{"text": "c"}])),
        ('{"tokens": ["a", "b"], "ner_tags": [0, 1]}', {}, (("a", "b"), None, [0, 1])),
        ("tokens,tags\n\"['a', 'b']\",O O\n", {}, (("a", "b"), None, "O O")),
        ('tokens\n"[\'It\' ""\'s"" \'1 2\']"\n', {}, (("It", "'s", "1 2"), None, None)),
        ('{"text": "a", "tokens": 57}', {}, ("a", None, None)),
        ("text,words\na,57\n", {}, ("a", None, None)),
        ('["a"]', {}, ("a", None, None)),
        ('[["a", "b"]]', {}, (("a", "b"), None, None)),
        ('{"text": "a b", "tokens": ["a", "b"], "labels": [0, 1], "label": 1}', {}, (("a", "b"), None, [0, 1])),
        ('{"text": "a", "rows": [1]}', {}, ("a", None, None)),
        ("id,Body Text,x,y\n1,a,b,c\n", {"text": "body text", "pair": "x", "label": "y"}, ("a", "b", "c")),
    ],
)
def test_columns_are_found_or_given(tmp_path, content, columns, expected):
    assert read(tmp_path, content, **columns) == [expected]


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ("", {}, "is empty"),
        ("text,label\n", {}, "is empty"),
        ("[]", {}, "is empty"),
        ("text,label\n,1\n", {}, "column 'text' .* is empty"),
        ("text,label\na,1\n", {"text": "txet"}, "no column 'txet'. Did you mean 'text'"),
        ("id,body\n1,a\n2,b\n", {}, "--text-column. Its columns are: id, body"),
        ("a good film,1\na bad film,0\n", {}, "without a header"),
        ("text,label\na,1\nb,0\nwell, no,0\n", {}, "line 4 has more cells"),
        ('text,label\na,1\n"open,0\nb,1\n', {}, "quote is not closed"),
        ("a good film,positive\na bad film,negative\n", {}, "Add a header"),
        ("It is a good film.,positive\nIt is bad.,negative\n", {}, "Add a header"),
        ("text   label\ngood   1\n", {}, "parted by spaces"),
        ('"text,label"\n"good,1"\n', {}, "inside one quote"),
        ("text,score\na,2,5\n", {}, "line 2 has more cells"),
        ("text,label\na,1\n".encode("utf-16-le"), {}, "Save text as UTF-8"),
        ('{"text": "a", "Text": "b"}', {}, "repeats a name"),
        ('{"text": "a", "text": "b"}', {}, "repeats the key 'text'"),
        ("{'text': 'a'}\n{'text': 'b'}", {}, "not valid JSON.*double quotes"),
        ("Peter NNP B-PER\nran VBD O\n", {}, "as CoNLL does"),
        ("text,Text\na,b\n", {}, "repeats a name"),
        ('{"text": "a"}\n{"text": "b', {}, "not valid JSON.*line 2"),
        ('{"text": {"en": "a"}}', {}, "holds a dict"),
        ('{"text": "a"}\n{"text": ["a"]}', {}, "mixes texts and lists"),
        ('[["a good film", 1], ["bad", 0]]', {}, "names its columns"),
        ('["a film", "cut sh', {}, "not valid JSON"),
        ('"text" "label"\n"1" "good" 1\n', {}, "parted by spaces"),
        (gzip.compress(b"text", mtime=0)[:12], {}, "damaged gzip"),
        (b"PK\x03\x04\0\0", {}, "binary file"),
        (parquet(ROWS)[:50], {}, "damaged Parquet"),
        ("é".encode() + b"\xff", {}, "broken character"),
    ],
)
def test_bad_data_gets_its_cause(tmp_path, content, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, **columns)


def test_a_parquet_footer_on_which_arrow_aborts(tmp_path):
    # In the footer's Thrift, the column's type goes from bytes to int32. Its statistics stay those of bytes.
    content = parquet([{"text": b"a"}]).replace(b"\x15\x0c%\x02\x18\x04text", b"\x15\x02%\x02\x18\x04text")
    with pytest.raises(InputError, match=r"damaged Parquet.*INT32"):
        read(tmp_path, content)


def test_json_lines_of_lists_are_word_lists(tmp_path):
    assert [text for text, _, _ in read(tmp_path, '["a", "b"]\n["c"]\n')] == [("a", "b"), ("c",)]


@pytest.mark.parametrize(
    ("content", "text", "warning"),
    [
        ("text,label\na,1\n,0\n", "a", "left out: 2"),
        ('text,label\n"a,0\nb",1\n', "a,0\nb", "quotes join several lines"),
        ("Reviews\ntext,label\na,1\n", "a", "taken to be line 2"),
        ('text\tlabel\n"a\t0\nb"\t1\n', "a\t0\nb", "quotes join several lines"),
    ],
)
def test_a_line_that_gives_no_example_gets_a_warning(tmp_path, caplog, content, text, warning):
    assert read(tmp_path, content) == [(text, None, "1")]
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "texts", "warning"),
    [
        ("a.csv", "text,label\nfine,1\naverage,0\n", ["fine", "average"], ""),
        ("a.csv", "text,label\nfine,1\nTotal,1\n", ["fine", "Total"], "may be a total"),
        ("a.csv", "text,label\nfine,1\n\nno label\n", ["fine", "no label"], "fewer cells"),
        ("a.csv", 'remark\n"Good, long\nfilm"\nDull\n', ["Good, long\nfilm", "Dull"], "the column's name"),
        ("a.csv", 'A good film\n"Dull, long"\n', ["A good film", "Dull, long"], "a text, not a header"),
        ("a.csv", "text\nGood, long\nDull, short\n", ["Good, long", "Dull, short"], ""),
        ("a.csv", ",remark\n0,Good\n1,Dull\n", ["Good", "Dull"], ""),
        ("a.csv", "Export\n\ntext\nGood\nDull\n", ["Good", "Dull"], "taken to be line 3"),
        ("a.json", '{"text": ["好", "无聊"]}', ["好", "无聊"], ""),
        ("a.jsonl", '"Good"\n"Dull"\n', ["Good", "Dull"], ""),
    ],
)
def test_each_row_gives_its_text(tmp_path, caplog, name, content, texts, warning):
    assert [text for text, _, _ in read(tmp_path, content, name)] == texts
    assert warning in caplog.text if warning else not caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a"])
@pytest.mark.parametrize(
    ("content", "column"),
    [
        ('id,remark,rude\nx1,"Good, long\nWhy?",0\nx2,review,1\n', "remark"),
        ('When,How was it?\n2024/01/01 10:00,"Good, long\nWhy?"\n2024/01/02 10:00,review\n', "How was it?"),
        ('Unnamed: 0,post,kind\n0,"Good, long\nWhy?",not rude\n1,review,not rude\n', "post"),
    ],
)
def test_a_table_without_usual_names_is_never_prose(tmp_path, name, content, column):
    with pytest.raises(InputError, match=r"--text-column\. Its columns are"):
        read(tmp_path, content, name)
    assert [text for text, _, _ in read(tmp_path, content, name, text=column)] == ["Good, long\nWhy?", "review"]


@pytest.mark.parametrize("form", ["CSV", "gzipped", "Parquet"])
def test_a_pipe_is_read(form):
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "wb") as stream:
        stream.write(FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode())
        stream.close()
        assert [each.text for each in read_examples(f"/dev/fd/{reader}", Columns())] == [row["text"] for row in ROWS]


def test_a_label_named_like_a_total_stays(tmp_path):
    assert read(tmp_path, "label,text\ngood,a\naverage,b\n") == [("a", None, "good"), ("b", None, "average")]


def test_the_built_in_text_has_questions_and_many_distinct_texts():
    examples = read_examples("builtin", Columns())
    assert all(example.pair for example in examples)
    assert len({example.text for example in as_single_texts(examples)}) > 1000
