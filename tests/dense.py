"""Eq. 3 the slow way, a word at a time. The kernels are tested against this."""

import functools
import itertools
import math

from phrasebar.ngram.arpa.convert import export_arpa
from phrasebar.policy.advice import ADVISERS
from phrasebar.policy.features import WORD_FEATURES, word_matrix
from phrasebar.policy.kernels.candidates import LOG_PERSONAL, LOG_SLIP, LOG_UNKNOWN
from phrasebar.text.files import read_lines
from phrasebar.text.plain_forms import keys, ways_to_type
from phrasebar.text.tokens import FULL_STOPS, is_word


def read_arpa(path):
    """Each n-gram's log10 probability and backoff."""
    rows = (line.rstrip("\n").split("\t") for line in read_lines(path) if "\t" in line)
    return {
        tuple(row[1].split(" ")): (float(row[0]), float(row[2]) if row[2:] else 0.0) for row in rows
    }


def advice_after(query, phrase):
    """For each word, what advisers say of it after `phrase`."""
    advised, so_far = {}, []
    for adviser, position, word, log_p in query.advice:
        so_far[position:] = [word]
        if so_far[:-1] == list(phrase):
            advised.setdefault(word, []).append((adviser, log_p))
    return advised


def is_typed_as(word, prefix):
    typings = {""}
    for letter in word:
        typings = {typed + way for typed in typings for way in ways_to_type(letter)}
    return any(typed.startswith(keys(prefix)) for typed in typings)


class Dense:
    def __init__(self, lexicon, folder):
        export_arpa(lexicon.model, arpa := folder / "dense.arpa")
        self.lexicon, self.grams, self.order = lexicon, read_arpa(arpa), lexicon.model.order
        vocabulary = lexicon.vocabulary
        self.offered = list(itertools.compress(vocabulary.words, vocabulary.offered))
        self.features = {
            word: dict(zip(WORD_FEATURES, row, strict=True))
            for word, row in zip(vocabulary.words, word_matrix(vocabulary), strict=True)
        }
        self.log10 = functools.cache(self._log10)

    def _log10(self, context, word):
        if (*context, word) in self.grams:
            return self.grams[*context, word][0]
        return self.grams.get(context, (0, 0))[1] + self.log10(context[1:], word)

    def history(self, query):
        """The longest known end of the context."""
        context = tuple(query.context[-self.lexicon.context_words :])
        read = self.restarted(context)
        return next(context[-k:] for k in range(len(read), 0, -1) if read[-k:] in self.grams)

    def restarted(self, context):
        """A model of separate sentences starts afresh after each."""
        for index in reversed(range(len(context))):
            if context[index] in FULL_STOPS and 10 ** self.log10((context[index],), "</s>") > 0.5:
                return ("<s>", *context[index + 1 :])
        return context

    def distribution(self, weights, query, firsts, phrase, words=None):
        """ln p of each word that may follow `phrase`, given the earlier slots' first words."""
        words = words or {}
        history = (*self.history(query), *("<unk>" if "<personal" in w else w for w in phrase))
        context = self.restarted(history[max(len(history) - self.order + 1, 0) :])
        # Advised words that the model lacks are still told apart.
        history = (*self.history(query), *(w.replace("<personal>", "<unk>") for w in phrase))
        pairs, scores = set(itertools.pairwise(history)), {}
        advised = advice_after(query, phrase)

        def score(word, features):
            so_far = math.exp(features["lm"])
            for adviser, log_p in advised.get(word, ()):
                features[adviser] = min(
                    math.log(1 + ADVISERS[adviser] * math.exp(log_p) / so_far), 16
                )
                so_far *= math.exp(features[adviser])
            return sum(weights.get(name, 0) * value for name, value in features.items())

        for word in self.offered:
            if word in query.blocked or word == history[-1] or (history[-1], word) in pairs:
                continue
            features = {"lm": math.log(10) * self.log10(context, word), **self.features[word]}
            if phrase:
                if not is_word(word) and not is_word(history[-1]):
                    continue
            elif word in firsts or not self._mark(query, word, features):
                continue
            scores[word] = score(word, features) + words.get(word, 0)
            if not phrase and is_typed_as(word, query.prefix):
                scores[word] += words.get(f"{history[-1]} {word}", 0)
        for word in advised.keys() - {*firsts * (not phrase)}:
            if "<personal" in word:
                scores[word] = score(word, {"lm": LOG_UNKNOWN})
        personal = 0 if phrase else query.personal - firsts.count("<personal>")
        if personal:
            few = weights.get("personal_few", 0) * (query.personal <= 2 and len(query.prefix) > 1)
            scores["<personal>"] = weights["lm"] * LOG_PERSONAL + weights.get("personal", 0) + few
        top = max(scores.values(), default=0)
        total = math.fsum(
            math.exp(s - top) * (personal if w == "<personal>" else 1) for w, s in scores.items()
        )
        return {word: score - top - math.log(total) for word, score in scores.items()}

    def _mark(self, query, word, features):
        """Add a first word's marks, and say whether it may be drawn at all."""
        vocabulary, prefix = self.lexicon.vocabulary, query.prefix
        form = vocabulary.forms[word_id := vocabulary.ids[word]]
        corrected = query.corrects and word_id in self.lexicon.matcher.match(prefix).corrections
        features["lm"] += LOG_SLIP * corrected
        features["correction"] = corrected
        swaps = (prefix[:i] + prefix[i : i + 2][::-1] + prefix[i + 2 :] for i in range(len(prefix)))
        features["swap"] = corrected and word in swaps
        features["passed_over"] = word in query.passed_over
        features["typed_in_full"] = word == prefix
        features["leading_punctuation"] = not is_word(word)
        features["name"] = (
            query.capitalised
            and not corrected
            and (form[0].isupper() or form in vocabulary.orthography.spellings.words)
        )
        features["used"] = word in query.used
        features["used_rare"] = word in query.used and vocabulary.log10_unigram[word_id] < -4
        fits = is_typed_as(word, prefix)
        return word != query.kept and (corrected or (fits and (is_word(word) or query.punctuates)))

    def log_propensities(self, weights, query, phrases, words=None):
        return [
            self.distribution(weights, query, [p[0] for p in phrases[:slot]], phrase[:k], words)[
                word
            ]
            for slot, phrase in enumerate(phrases)
            for k, word in enumerate(phrase)
        ]
