"""The arc-hybrid transition system, its dynamic oracle, and two worse references.

A configuration is one array with a row for each word, so that a roll-out starts with one copy.
The stack is a linked list: its top is the word under the front of the buffer.
"""

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.trainer.search.hashing import mix

SHIFT, LEFT, RIGHT = ACTIONS = (0, 1, 2)
ACTION_NAMES = ("shift", "left", "right")
# Columns: a word's head; the word under it; on each side, its outer two children and their count.
# Row 0 also holds the front of the buffer.
HEAD, UNDER, LEFT_1, LEFT_2, LEFTS, RIGHT_1, RIGHT_2, RIGHTS, FRONT = range(9)
OPTIMAL, SUBOPTIMAL, BAD = range(3)
REFERENCES = ("optimal", "suboptimal", "bad")


def initial(words: int) -> Array:
    parse = np.zeros((words + 2, FRONT + 1), np.int64)
    parse[0, FRONT] = 1
    return parse


@kernel
def focus(parse: Array) -> tuple[int, int, int]:
    """The second word on the stack, the top one, and the front of the buffer."""
    front = parse[0, FRONT]
    return parse[parse[front, UNDER], UNDER], parse[front, UNDER], front


@kernel
def legal(parse: Array) -> int:
    """A bit for each action. Only the last word on the stack may attach to the root."""
    second, top, front = focus(parse)
    more = front < len(parse) - 1
    return more << SHIFT | (top > 0 and (more or second == 0)) << LEFT | (second > 0) << RIGHT


@kernel
def apply(parse: Array, action: int) -> None:
    """LEFT makes the top of the stack a child of the front, and RIGHT of the word under it."""
    second, top, front = focus(parse)
    if action == SHIFT:
        parse[0, FRONT], parse[front + 1, UNDER] = front + 1, front
        return
    head, side = (front, LEFT_1) if action == LEFT else (second, RIGHT_1)
    parse[top, HEAD], parse[front, UNDER] = head, second
    parse[head, side + 1], parse[head, side] = parse[head, side], top
    parse[head, side + 2] += 1


@kernel
def wrong_heads(parse: Array, gold: Array) -> int:
    wrong = 0
    for word in range(1, len(parse) - 1):
        wrong += parse[word, HEAD] != gold[word]
    return wrong


@kernel
def arcs_lost(parse: Array, gold: Array, action: int) -> int:
    """The dynamic oracle of Goldberg and Nivre: how many gold arcs an action puts out of reach."""
    second, top, front = focus(parse)
    lost = 0
    if action == SHIFT:
        word = top
        while word:
            lost += gold[word] == front or (gold[front] == word and word != top)
            word = parse[word, UNDER]
        return lost
    for word in range(front, len(parse)):
        lost += gold[word] == top
    reachable = gold[top] == second or gold[top] >= front
    return lost + int(reachable and gold[top] != (front if action == LEFT else second))


@kernel
def reference(parse: Array, gold: Array, quality: int) -> int:
    """The suboptimal one sees only when a word is ready to attach. Otherwise it guesses."""
    second, top, front = focus(parse)
    best, least = SHIFT, np.inf
    for action in (LEFT, RIGHT, SHIFT):
        if legal(parse) >> action & 1:
            if quality == OPTIMAL:
                cost = float(arcs_lost(parse, gold, action))
            else:
                cost = float(mix(mix(mix(len(gold), front), top), action) & 0xFFFF)
            if quality == SUBOPTIMAL and action != SHIFT:
                right_head = gold[top] == (front if action == LEFT else second)
                cost = -1.0 if right_head and not arcs_lost(parse, gold, action) else cost
            if cost < least:
                best, least = action, cost
    return best
