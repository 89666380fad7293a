"""User ids and item titles for a generated community."""

import numpy as np

from kithrec.community.arrays import Longs

# The nouns of each genre, so that a title identifies its item's genre.
GENRES = {
    "fantasy": "Crown Dragon Spell Throne Griffin Rune Oracle Citadel Amulet Sorcerer",
    "mystery": "Alibi Witness Verdict Clue Inspector Motive Cipher Suspect Ledger Inquest",
    "science fiction": "Orbit Signal Starship Android Nebula Colony Reactor Comet Airlock Horizon",
    "cooking": "Kitchen Table Loaf Pantry Supper Oven Feast Skillet Orchard Broth",
    "history": "Empire Republic Dynasty Treaty Siege Armada Frontier Charter Revolt Legion",
    "romance": "Promise Waltz Letter Wedding Summer Kiss Suitor Vow Serenade Heart",
    "travel": "Road Atlas Harbour Passage Railway Island Caravan Compass Ferry Coast",
    "nature": "Forest River Heron Meadow Glacier Tide Fox Marsh Hive Reef",
    "horror": "Cellar Ghost Crypt Howl Shadow Attic Curse Seance Grave Lantern",
    "poetry": "Sonnet Elegy Hymn Ode Ballad Echo Psalm Refrain Lullaby Verse",
    "science": "Atom Theorem Genome Quantum Fossil Equation Neuron Prism Element Paradox",
    "music": "Chord Fiddle Tempo Chorus Record Encore Piano Rhythm Anthem Fugue",
}
ADJECTIVES = (
    "Last Silent Hidden Golden Broken Winter Distant Burning Little Crimson Patient Hollow Wandering Second Bitter "
    "Midnight Forgotten Northern Restless Paper Amber Borrowed Crooked Endless Gentle Iron Lost Narrow Pale Wild"
)
PLACES = (
    "Aldermoor Brackwater Calder Dunmere Elmsworth Farrow Glenhollow Harwick Ivesdale Juniper Kestrel Larkfield "
    "Marrow Northgate Oakhaven Penrith Quill Ravenna Saltmarsh Thornby Umber Vesper Wrenfield Yarrow"
)
PATTERNS = (
    "The {adjective} {noun}",
    "The {noun} of {place}",
    "{adjective} {noun}",
    "The {adjective} {noun} of {place}",
    "One {noun} for {place}",
    "Beyond the {adjective} {noun}",
    "The {place} {noun}",
    "Notes on the {adjective} {noun}",
)
GIVEN_NAMES = (
    "ana ben chidi dara elif farid greta hana ivan jun kofi lena mateo nadia omar priya quinn rosa sami tomas uma "
    "viktor wei ximena yusuf zoe amara bruno clara dmitri esme felix gita hugo ines jonas keiko luca mira noor"
)
FAMILY_NAMES = (
    "abara berg costa dubois endo fischer garcia haddad ito jensen khan lindqvist moreau novak okafor patel quiroga "
    "rossi silva tanaka ueda varga walsh xu yilmaz zhang adler bianchi chen diallo evans ferrari gupta horvat ivanov"
)


def generate_user_ids(count: int, rng: np.random.Generator) -> list[str]:
    """Return ids such as `ana.moreau`, with a numeric suffix once every combination is used."""
    names = [f"{given}.{family}" for given in GIVEN_NAMES.split() for family in FAMILY_NAMES.split()]
    rng.shuffle(names)
    return [f"{names[index % len(names)]}{index // len(names) or ''}" for index in range(count)]


def generate_titles(genres: Longs, rng: np.random.Generator) -> list[str]:
    nouns = [words.split() for words in GENRES.values()]
    adjectives, places = ADJECTIVES.split(), PLACES.split()
    choices = (rng.integers(len(words), size=len(genres)) for words in (PATTERNS, adjectives, nouns[0], places))
    return [
        PATTERNS[pattern].format(adjective=adjectives[adjective], noun=nouns[genre][noun], place=places[place])
        for genre, pattern, adjective, noun, place in zip(
            *(column.tolist() for column in (genres, *choices)), strict=True
        )
    ]
