"""A few made-up sentences in each of several languages."""

from hypothesis import strategies as st

SENTENCES = {
    "de": [
        "Das Essen ist gut.",
        "Wir essen heute Brot.",
        "Wir essen gern, und das Essen schmeckt.",
        "Die Straße ist nicht lang.",
        "Viele Grüße aus Köln.",
        "Der Hund ist zu dick, und die Bäume wanken nicht.",
        "Er war so dick.",
        "Hier ist er, und so war es.",
    ],
    "tr": ["İyi günler, bu senin için.", "Işık çok güzel.", "Bugün hava ılık ve iyi."],
    "nl": ["IJs is lekker, zei hij.", "Wij zijn blij met het ijs."],
    "el": ["Η θέση είναι καλή.", "Αυτός είναι ο δρόμος μας."],
    "mixed": [
        "Je suis en retard pour cette œuvre.",
        "Jeg bor på Østerbro og spiser smørrebrød.",
        "To jest mały żółw z Łodzi.",
        "Tôi đi học tiếng Việt.",
        "Это моя ёлка и твій ґанок.",
        "أنا في المدرسة",
        "من می\u200cخواهم",
        "Vaig al col·legi.",
    ],
    "ko": ["오늘 학교에 가요.", "내일 과일을 사요.", "나는 닭을 키우고 공부를 하고 있어요."],
    "he": ["אני גר בארה״ב עכשיו.", 'הוא משרת בצה"ל היום.', "אני אוהב צ׳יפס.", "שָׁלוֹם לכולם."],
    "th": ["วันนี้ฉันชอบกินข้าว", "ฉันไปโรงเรียนทุกวัน", "โรงงานอยู่ไกล"],
    "ja": [
        "今日は学校に行きます。明日は休みです。",
        "私はコーヒーが好きです。",
        "私のiPhoneは新しい。",
    ],
    "zh": ["我喜欢吃饭。你喜欢什么？", "我今天去学校，他去商店。"],
}
LINES = {language: 6 * sentences for language, sentences in SENTENCES.items()}

_ALL = [sentence for sentences in SENTENCES.values() for sentence in sentences]


def text_like(sentences):
    """Stretches of these sentences, cut anywhere, between characters of any kind."""
    stretches = st.builds(
        lambda sentence, start, size: sentence[start % len(sentence) :][:size],
        *(st.sampled_from(sentences), st.integers(0, 50), st.integers(1, 20)),
    )
    odd = st.sampled_from(" \n。\"'-ㅎIİ\u200b\u200f\u0301") | st.text(max_size=2)
    return st.lists(stretches | odd, max_size=4).map("".join)


ANY_SCRIPT = text_like(_ALL) | st.text()
