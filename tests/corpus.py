"""Made-up restaurant reviews from a small grammar, so that tests need no outside data."""

import random

PARTS = {
    "dish": "food|soup|pizza|rice|tea|pie|fish|steak|salad|chicken|dessert|sandwich|burrito|coffee|"
    "lobster|noodles|pancakes|service|restaurant|atmosphere|café|menu|bar|room",
    "praise": "good|great|fine|hot|cold|ok|nice|bad|fresh|delicious|amazing|excellent|wonderful|"
    "terrible|friendly|perfect|simple|honest|delicate|quiet|cheap|gay",
    "degree": "so|very|too|a bit|really|pretty|always|definitely|absolutely|surprisingly",
    "who": "I|I|we|we|they|my friend|my husband|our waiter|everyone",
    "did": "had|got|ate|saw|liked|loved|tried|shared|ordered|enjoyed|finished|recommended",
    "place": "the bar|the restaurant|Phoenix|the market|town|this place|dinner|lunch",
}
SENTENCES = (
    "the {dish} was {praise}.",
    "the {dish} was {degree} {praise}, and the {dish} was {praise}.",
    "{who} {did} the {praise} {dish}.",
    "{who} {did} the {dish} and {did} the {dish} with {dish}!",
    "{who} went to {place} for {praise} {dish}.",
    "it was {praise}. We {did} it.",
    "{praise} {dish}, and {degree} {praise} {dish}.",
    "I like the {dish}, but I don't like {dish}.",
    "I haven't {did} the {dish}, so I'll be back.",
    "why is the {dish} {degree} {praise}?",
    "thank you for the {dish}.",
)
ODDITIES = [
    "I didn‘t go. We didn’t go. They didn't go.",
    "He was ill, so we saw Dr. Okafor in Scunthorpe.",
    "It was darn good. That darn-good pie was shit, said the darn cook.",
    "Call 602-555-0143 or (602) 555 0143, or write to kim@example.com today.",
    "The hunter and the hunters announced an annual dinner with Anna.",
    "We thank goodness and thank everyone for the rest.",
] * 8 + ["It is definately a zucchini, not a xylophone."]

FRENCH = [
    "Je vois l’homme et l’enfant au café.",
    "Où est l’été ? Voilà : il n’est pas là !",
    "C’est déjà l’heure ; voulez-vous un thé ?",
    "Qu’il est beau, l’été à Paris !",
] * 10

# Not normalised; "b d" and "d c" are missing; some n-grams are less likely than backing off.
GAPPY_ARPA = """\\data\\
ngram 1=7
ngram 2=4
ngram 3=3

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.5
-1\t</s>
-0.6\ta\t-0.5
-0.75\tb\t-0.25
-1\tc\t-0.125
-0.5\td

\\2-grams:
-0.25\t<s> a\t-0.5
-0.5\ta b\t0.5
-6\ta d
-0.125\tb c

\\3-grams:
-0.0625\ta b c
-0.2\td c a
-4\ta b d

\\end\\
"""


def reviews(count, seed=0):
    chance = random.Random(seed)
    options = {name: words.split("|") for name, words in PARTS.items()}

    class Picker(dict):
        def __missing__(self, name):
            weights = [1 / (rank + 1) for rank in range(len(options[name]))]
            return chance.choices(options[name], weights)[0]

    def sentence():
        text = chance.choice(SENTENCES).format_map(Picker())
        return text[0].upper() + text[1:]

    return [" ".join(sentence() for _ in range(chance.randint(2, 6))) for _ in range(count)]
