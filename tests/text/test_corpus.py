import gzip

import pytest

from phrasebar.errors import CorpusError
from phrasebar.text.corpus import Corpus

LINES = ["Café & tea, to go.", "It's good; really."]
VARIANTS = {
    "plain.txt": "Café & tea, to go.\nIt's good; really.\n",
    "windows.txt": "\ufeffCafé & tea, to go.\r\n\r\nIt's good; really.",
    "old-mac.txt": "Café & tea, to go.\rIt's good; really.\r",
    "html.txt": "Caf&eacute; &amp; <b>tea</b>, to go.<br /><BR>It&#39;s good; really.",
    "commas.csv": 'id,text\n1,"Café & tea, to go."\n2,It\'s good; really.\n',
    "semicolons.CSV": '\ufeffId; Text \r\n1;Café & tea, to go.\r\n;\r\n2;"It\'s good; really."\r\n',
    "title.csv": 'My reviews\n\nstars,TEXT\n5,"Café & tea, to go.\nIt\'s good; really."\n',
    "one-column.csv": "text\nCafé & tea, to go.\nIt's good; really.\n",
    "tabs.tsv": "text\tid\nCafé & tea, to go.\t1\nIt's good; really.\t2\n",
    "yelp.json": '{"id": 5, "text": "Caf\\u00e9 & tea, to go.\\n\\nIt\'s good; really."}\n',
    "keys.jsonl": '{"Text": "Café & tea, to go."}\n\n{"text": null}\n'
    '{"text": "It\'s good; really."}',
}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_gives_the_same_lines(tmp_path, name, compress):
    path, data = tmp_path / (name + ".gz" * compress), VARIANTS[name].encode()
    path.write_bytes(gzip.compress(data) if compress else data)
    assert list(Corpus([path])) == LINES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_read(tmp_path, encoding):
    (path := tmp_path / "a.txt").write_text("\n".join(LINES), encoding)
    with pytest.raises(CorpusError, match="--encoding"):
        list(Corpus([path]))
    assert list(Corpus([path], encoding=encoding)) == LINES


def test_a_folder_is_read_in_order_without_hidden_files(tmp_path):
    (tmp_path / "b").mkdir()
    for name, text in {"a.txt": LINES[0], "b/c.txt": LINES[1], ".DS_Store": "\0"}.items():
        (tmp_path / name).write_text(text, "utf-8")
    assert list(Corpus([tmp_path])) == LINES


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"id,body\n1,x\n", "no header with text; it begins 'id,body'"),
        ("a.csv", b'id,text\n1,"never closed\n2,x\n', "line 3"),
        ("a.csv", b"id,text\n1,unquoted, comma\n", "line 2: more cells"),
        ("a.jsonl", b'{"body": "x"}\n', "--column from body"),
        ("a.json", b'[\n{"text": "x"}\n]', "one JSON object per line"),
        ("a.gz", gzip.compress(b"some text " * 99, mtime=0)[:-9], "damaged gzip"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CorpusError, match=cause):
        list(Corpus([tmp_path / name]))
