"""Answers a hard story from its text alone. It shares no code, phrase table or method with the generator.

It takes a person's point of view by rewriting the story as that person lived it, and nests views by rewriting again.
"""

import re

LEAVES = r"leaves|goes out|steps outside|wanders off|called away|heads off|^Out goes"
ENTERS = r"comes back|returns|walks back|rejoins|reappears|turns up|gets back|^In comes|arrives"
SPIES = r"secretly|unnoticed|unseen|[Uu]ndetected|covertly|does the same"
LIES = r"lies to|fools|tricks|dupes"
ASIDES = r"mentions|remarks|According to|points out"
ENDS = r"Nobody compares notes\.|Nothing else is passed on\.|No one else is told\."
GOOD_NEWS = "on time|going ahead|approved|available|fully funded|on its way|running normally|accepted"
BAD_NEWS = "delayed|cancelled|refused|closed for repairs|short of money|lost in the post|out of service|rejected"


def names(text, known):
    return [word for word in re.findall(r"\w+", text) if word in known]


def read_value(sentence):
    if re.search(f"({GOOD_NEWS}|{BAD_NEWS})", sentence):
        return "good" if re.search(GOOD_NEWS, sentence) else "bad"
    news = re.findall(r"(?:will (?:now )?be|wants) ((?:an? )?\w+)", sentence)
    return (news or re.findall(r"(?:in|into|inside|to) (the \w+)", sentence))[-1]


def read(body):
    """The people, and the episodes: each a value, who was openly there, who hid, and who lied."""
    opening, *sentences = re.split(r"(?<=\.) ", body.strip())
    capitals = set(re.findall(r"[A-Z]\w+", opening)) - {"The", "One", "In"}
    room = set(capitals)
    people = capitals | set(re.findall(r"(\w+) (?:turns up|arrives)", body))
    episodes = []
    for sentence in sentences:
        who = names(sentence, people)
        if re.search(LIES, sentence):
            assert who[0] in room and who[1] not in room, sentence
            episodes.append({"value": read_value(sentence), "open": set(who), "hidden": set(), "liar": who[0]})
        elif re.search(SPIES, sentence):
            assert who[0] not in room, sentence
            episodes[-1]["hidden"].add(who[0])
        elif re.search(LEAVES, sentence):
            room.remove(who[0])
        elif re.search(ENTERS, sentence):
            assert who[0] not in room, sentence
            room.add(who[0])
        else:
            assert who[0] in room, sentence
            if not re.search(ASIDES, sentence):
                episodes.append({"value": read_value(sentence), "open": set(room), "hidden": set(), "liar": None})
    return people, episodes


def believed(episodes, viewers):
    """The value at the end of the story as the viewers, one inside the other, have it."""
    if not viewers:
        return [episode["value"] for episode in episodes if not episode["liar"]][-1]
    me = viewers[0]
    lived = [
        # I know of no hidden watcher but myself, and the lie that I was told is no lie to me or to those I imagine.
        {**episode, "hidden": set(), "liar": me if episode["liar"] == me else None}
        for episode in episodes
        if me in episode["open"] or me in episode["hidden"]
    ]
    return believed(lived, viewers[1:])


def solve(story, question, options):
    """The right option's letter."""
    body, ending = re.split(ENDS, story)
    people, episodes = read(body)
    asked, truth = names(question, people), believed(episodes, [])

    if loved := re.search(r"would love (.*) and hate", ending):
        expected = believed(episodes, asked)
        if truth == loved[1]:
            wanted = "^pleased" if expected == truth else "relieved"
        else:
            wanted = "^unhappy" if expected == truth else "let down"
    elif said := re.search(r'"It is in (the \w+)', ending):
        aim = "help" if believed(episodes, asked) == said[1] else "mislead"
        wanted = f"to {aim}.*{'right' if truth == said[1] else 'wrong'} place"
    elif " says to " in ending:
        speaker, listener = names(ending, people)
        if believed(episodes, [speaker]) == "good":
            wanted = "correctly" if truth == "good" else "mistakenly"
        else:
            wanted = "white lie" if believed(episodes, [speaker, listener]) == "good" else "sarcastic"
    elif question.startswith("Of "):
        a, b, *viewer = asked
        knowing = [person for person in (a, b) if believed(episodes, [*viewer, person]) == believed(episodes, viewer)]
        wanted = f"^only {knowing[0]}$" if len(knowing) == 1 else "^both" if knowing else "^neither"
    else:
        wanted = f"^(in )?{believed(episodes, asked)}$"

    (letter,) = [letter for letter, option in zip("ABCD", options, strict=True) if re.search(wanted, option, re.I)]
    return letter
