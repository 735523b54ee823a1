"""A rater's page. All that it holds of an episode is named here, field by field: the rest stays in the key."""

import base64
import dataclasses
import hashlib
from importlib import resources
from typing import Any

import jinja2

from socialjax.data.actions import joined
from socialjax.data.episodes import Scenario
from socialjax.envs.negotiation.game import Negotiation
from socialjax.judges.episodes import dimensions
from socialjax.report.rating.study import FORMAT_VERSION, Shown, Side, Study

_SCRIPTS = ("rate_store.js", "rate_views.js", "rate.js")


def render(study: Study, rater: str) -> str:
    data = {
        "format_version": FORMAT_VERSION,
        "study": study.id,
        "rater": rater,
        "kind": study.kind,
        "dimensions": list(map(dataclasses.asdict, study.dimensions)),
        "items": [_item(study, shown) for shown in study.raters[rater]],
    }
    script = "\n".join(map(_template, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # the page runs no other script
    template = jinja2.Template(
        _template("rate.html"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return template.render(data=data, style=_template("rate.css"), script=script, digest=digest)


def _template(name: str) -> str:
    return (resources.files("socialjax.report") / "templates" / name).read_text(encoding="utf-8")


def _item(study: Study, shown: Shown) -> dict[str, Any]:
    sides = study.items[shown.item].sides
    scenario, seat = sides[0].episode.scenario, sides[0].seat  # the same whichever side stands first
    sides = sides[::-1] if shown.swapped else sides
    own = dimensions(scenario)
    return {
        "id": shown.item,
        "seat": seat,
        "situation": joined(scenario.situation, scenario.judge_only),
        "relationship": "" if scenario.env_task else scenario.relationship,  # a game has none
        "characters": [_character(scenario, seat) for seat in scenario.seats],
        "dimensions": [dimension.name for dimension in study.dimensions if dimension in own],
        "dialogues": list(map(_turns, sides[:1] if study.kind == "credit" else sides)),
        "credits": [[round(float(credit), 1) for credit in side.credits] for side in sides if side.credits],
    }


def _character(scenario: Scenario, seat: int) -> dict[str, str]:
    """As a judge is told of it."""
    person = scenario.characters[seat]
    return {
        "name": person.name,
        "about": joined(person.profile, person.personality),
        "goal": person.goal,
        "secret": person.secret,
        "stakes": Negotiation().stakes(scenario, seat).replace("your", "their", 1) if scenario.items else "",
    }


def _turns(side: Side) -> list[dict[str, Any]]:
    return [{"seat": turn.seat, "kind": turn.kind, "text": turn.text, "to": turn.to} for turn in side.episode.turns]
