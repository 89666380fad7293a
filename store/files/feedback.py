"""What words mean as ratings and as event types."""

import re

MEANINGS = ("like", "dislike", "seen", "skip")
# A like has no value and a dislike is negative, so both hold on every rating scale.
STORED_RATINGS = {"like": "NULL", "dislike": "-1", "seen": "0"}
WORD_SEPARATORS = r"[ _-]"


def _index_words(**words_by_meaning: str) -> dict[str, str]:
    return {word: meaning for meaning, words in words_by_meaning.items() for word in words.split()}


RATING_WORDS = _index_words(
    like="like liked love loved up upvote thumbsup true t yes y good positive recommended 👍",
    dislike="dislike disliked hate down downvote thumbsdown false f no n bad negative notrecommended notinterested 👎",
)
EVENT_TYPES = _index_words(
    like="like liked love upvote thumbsup favorite favorited favourite fav star starred bookmark bookmarked save saved "
    "share shared comment commented follow followed purchase purchased buy bought order transaction",
    dislike="dislike disliked downvote thumbsdown notinterested",
    seen="read seen watched",
    skip="view viewed pageview pv click clicked play played addtocart cart removefromcart impression skip unlike",
)
# As the `value` of a trust edge.
RELATION_WORDS = _index_words(
    like="trust follow following friend accepted",
    skip="distrust unfollow unfollowed block blocked mute muted foe enemy pending rejected declined",
)


def normalize_word(text: str) -> str:
    return re.sub(WORD_SEPARATORS, "", text.lower())


def parse_feedback(text: str) -> str | None:
    """Return the meaning of a rating that is written as a word."""
    return RATING_WORDS.get(normalize_word(text))
