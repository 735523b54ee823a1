"""The words of the hard stories. No name, room, topic or sentence pattern is in two splits."""

import dataclasses
import itertools


@dataclasses.dataclass(frozen=True)
class Topic:
    """What a story is about: something that has one of a few values at a time."""

    subject: str
    claim: str  # the clause that it has a {value}, with a place for "{now}"
    issue: str  # the clause that asks for the value
    aside: str  # a clause that names a value and says nothing of the subject's
    values: tuple[str, ...]
    room: str = ""  # only a thing needs a particular room


@dataclasses.dataclass(frozen=True)
class Wording:
    people: str  # separated by spaces
    rooms: tuple[str, ...]
    topics: dict[str, tuple[Topic, ...]]  # by kind: thing, plan, wish, status
    patterns: dict[str, str]  # alternatives are separated by "|"


def _things(room: str, things: str, places: str) -> tuple[Topic, ...]:
    values = tuple(f"the {place}" for place in places.split(", "))
    return tuple(
        Topic(f"the {a}", f"the {a} is {{now}}in {{value}}", f"where the {a} is", f"the {b} is in {{}}", values, room)
        for a, b in itertools.permutations(things.split(", "), 2)
    )


def _plan(subject: str, values: str) -> Topic:
    claim, aside = f"{subject} will {{now}}be {{value}}", f"{subject} was {{}} last year"
    return Topic(subject, claim, f"what {subject} will be", aside, tuple(values.split(", ")))


def _wish(subject: str, values: str) -> Topic:
    claim, aside = f"{subject} {{now}}wants {{value}}", f"{subject} wanted {{}} last year"
    return Topic(subject, claim, f"what {subject} wants", aside, tuple(values.split(", ")))


def _status(subject: str, good: str, bad: str) -> Topic:
    claim, aside = f"{subject} is {{now}}{{value}}", f"{subject} was {{}} last year"
    return Topic(subject, claim, f"how {subject} stands", aside, (good, bad))


# Why somebody acts. The answer never depends on it, but a reasoning can get it wrong.
ERRANDS = ("keep a promise", "return a favour", "impress a friend", "win a bet", "help a neighbour", "settle a dispute")
WHIMS = ("pass the time", "be sociable", "fill a dull moment", "put off some work")

_TRAIN = Wording(
    people="Aisha Ben Carlos Dana Elena Femi Grace Hugo Ivy Jonas Kofi Lena Mia Noah Omar Priya",
    rooms=("office", "staff room", "clubhouse", "library", "lounge", "canteen"),
    topics={
        "thing": (
            *_things("kitchen", "chocolate, recipe, whisk, corkscrew", "drawer, cupboard, tin, crock, hamper"),
            *_things("office", "stapler, contract, stamp, charger", "cabinet, briefcase, safe, carton, desk"),
            *_things("garage", "torch, spanner, tape, glue", "toolbox, crate, locker, barrel, sack"),
            *_things("classroom", "chalk, atlas, whistle, ruler", "satchel, box, closet, backpack, bin"),
            *_things("bedroom", "diary, ring, passport, camera", "wardrobe, suitcase, dresser, shoebox, handbag"),
        ),
        "plan": (
            _plan("the club dinner", "curry, pizza, stew, sushi, lasagne"),
            _plan("the evening class", "pottery, yoga, drawing, chess, baking"),
            _plan("the holiday film", "a comedy, a western, a thriller, a musical, a cartoon"),
            _plan("the team outing", "a hike, a picnic, a cruise, a concert, a barbecue"),
        ),
        "wish": (
            _wish("the coach", "a scarf, a watch, a mug, a novel, an umbrella"),
            _wish("the boss", "a plant, a pen, a lamp, a calendar, a teapot"),
            _wish("the landlady", "a vase, a clock, a cushion, a radio, a blanket"),
        ),
        "status": (
            _status("the holiday flight", "on time", "badly delayed"),
            _status("the street party", "going ahead", "cancelled"),
            _status("the club grant", "approved", "refused"),
            _status("the holiday cottage", "available", "closed for repairs"),
        ),
    },
    patterns={
        "cast": "{people} are in the {room}.|{people} are chatting in the {room}.|{people} meet in the {room}.",
        "set thing": "{a} shuts {subject} in {value}.|{a} puts {subject} in {value} and closes it.",
        "change thing": "{a} moves {subject} to {value}.|{a} takes {subject} out and shuts it in {value}."
        "|{a} shifts {subject} into {value}.",
        "set news": "{a} reads out a message: {claim}.|{a} announces the news that {claim}.",
        "change news": "{a} reads out an update: {claim}.|{a} announces a change: {claim}."
        "|{a} takes a call and reports that {update}.",
        "spy": "In passing, {b} secretly sees and hears this through a window."
        "|{b}, passing the door just then, witnesses this unnoticed.",
        "second spy": "So, separately and unseen, does {b}.",
        "lie": "In a private text, {a} lies to {b} that {update}, and {b} believes it."
        "|{a} privately fools {b} into thinking that {update}.",
        "aside": "{a} mentions that {aside}.|{a} remarks that {aside}.",
        "leave": "{a} leaves.|{a} goes out.|{a} steps outside.|{a} leaves the room.",
        "return": "{a} comes back.|{a} returns.|{a} walks back in.",
        "silence": "Nobody compares notes.",
        "later": "Later|Afterwards|After all this",
        "praise": "Things are going so well with {subject}!|Everything is just perfect with {subject}!",
        "think": "think",
        "ask search": "look for {subject}|search for {subject} first",
        "ask gift": "buy|choose",
        "ask feeling": "How does {a} feel on finding out?|What does {a} feel at that moment?",
        "ask intention": "What does {a} intend, and what comes of it?|What is {a} trying to do?",
        "ask remark": "How is {a}'s remark best understood?|What is {a} doing with this remark?",
    },
)

_VALIDATION = Wording(
    people="Amir Bella Chen Dev Esme Farah Gus Hana Igor Jade",
    rooms=("studio", "common room", "village hall"),
    topics={
        "thing": (
            *_things("greenhouse", "trowel, twine, sprayer", "tub, chest, canister, caddy, bucket"),
            *_things("dressing room", "wig, script, mask", "trunk, hatbox, holdall, basket, pouch"),
        ),
        "plan": (
            _plan("the spring workshop", "juggling, weaving, fencing, singing, carpentry"),
            _plan("the charity lunch", "paella, noodles, tacos, goulash, risotto"),
        ),
        "wish": (
            _wish("the caretaker", "a kite, a hammock, a compass, a puzzle, a kettle"),
            _wish("the conductor", "a tie, a painting, a wallet, a candle, a rug"),
        ),
        "status": (
            _status("the summer fair", "fully funded", "short of money"),
            _status("the costume order", "on its way", "lost in the post"),
        ),
    },
    patterns={
        "cast": "The {room} is empty but for {people}.|One morning finds {people} together in the {room}.",
        "set thing": "{subject} is packed away in {value} by {a}.",
        "change thing": "{subject} is transferred to {value} by {a}.|{a} stows {subject} in {value} instead.",
        "set news": "A letter, which {a} reads aloud, says that {claim}.",
        "change news": "{a} shares a newer letter: {claim}.|{a} gives notice that {update}.",
        "spy": "Undetected, {b} catches this one moment through a hatch.",
        "second spy": "So does {b}, alone and undetected, through a skylight.",
        "lie": "A private note from {a} tricks {b} into believing that {update}.",
        "aside": "According to {a}, {aside}.",
        "leave": "{a} wanders off.|{a} is called away.",
        "return": "{a} rejoins the group.|{a} reappears.",
        "arrive": "{a} turns up late.",
        "silence": "Nothing else is passed on.",
        "later": "That afternoon|Eventually",
        "praise": "How lucky we are with {subject}!",
        "think": "believe",
        "ask search": "expect to find {subject}",
        "ask gift": "pick",
        "ask feeling": "Which best describes {a}'s feelings then?",
        "ask intention": "Which best describes {a}'s reply?",
        "ask remark": "What lies behind {a}'s words?",
    },
)

_TEST = Wording(
    people="Kira Luis Mei Nadia Oscar Pablo Rosa Sven Tariq Uma",
    rooms=("boathouse", "newsroom", "hostel lobby"),
    topics={
        "thing": (
            *_things("cabin", "map, lantern, penknife", "rucksack, cooler, kitbag, coffer, sideboard"),
            *_things("laboratory", "thermometer, notebook, magnet", "fridge, case, drum, bureau, parcel"),
        ),
        "plan": (
            _plan("the weekend course", "sailing, archery, climbing, photography, tango"),
            _plan("the festival show", "an opera, a ballet, a circus, a play, a quiz"),
        ),
        "wish": (
            _wish("the editor", "a globe, a hat, a telescope, a cookbook, a mirror"),
            _wish("the captain", "a guitar, a flask, a jacket, a tent, an apron"),
        ),
        "status": (
            _status("the island ferry", "running normally", "out of service"),
            _status("the annual report", "accepted", "rejected"),
        ),
    },
    patterns={
        "cast": "In the {room} sit {people}.|{people} are killing time in the {room}.",
        "set thing": "First, {a} seals {subject} inside {value}.",
        "change thing": "{a} relocates {subject} to {value}.|{a} drops {subject} into {value} instead.",
        "set news": "First, {a} informs the room that {claim}.",
        "change news": "{update}, {a} tells the room.|{a} relays a bulletin: {update}.",
        "spy": "Hurrying past outside, {b} covertly observes this.",
        "second spy": "Independently, {b} does the same from the balcony.",
        "lie": "In a private call, {a} dupes {b} into accepting that {update}.",
        "aside": "{aside}, {a} points out.",
        "leave": "{a} heads off.|Out goes {a}.",
        "return": "{a} gets back.|In comes {a} again.",
        "arrive": "{a} arrives, late.",
        "silence": "No one else is told.",
        "later": "That evening|In the end",
        "praise": "We could not ask for better news about {subject}!",
        "think": "suppose",
        "ask search": "first hunt for {subject}",
        "ask gift": "get",
        "ask feeling": "How does {a} take the news?",
        "ask intention": "What is {a}'s purpose in answering this way?",
        "ask remark": "How does {a} mean this?",
    },
)

WORDINGS = {"train": _TRAIN, "validation": _VALIDATION, "test": _TEST}
