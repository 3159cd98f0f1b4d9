"""The text of a general English model: BYU PCC Lab's Chit-Chat data set (MIT)."""

import json
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from phrasebar.text.blocklist import DEFAULT_BLOCKLIST, read_blocklist
from phrasebar.text.corpus import clean_lines


def starter_lines() -> Iterator[str]:
    path = distribution("chitchat-dataset").locate_file("chitchat_dataset/dataset.json")
    chats = json.loads(Path(str(path)).read_bytes()).values()
    turns = (turn for chat in chats for turn in chat["messages"])
    return clean_lines(message["text"] for turn in turns for message in turn)


def starter_blocklist() -> list[str]:
    """The chat is unfiltered, so this goes further than the default list."""
    return read_blocklist() + read_blocklist(DEFAULT_BLOCKLIST.with_name("starter_blocklist.txt"))
