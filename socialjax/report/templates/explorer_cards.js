// One card as elements. Every word of the data enters the page as a text node, never as markup.

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.flat(2).filter(child => child || child === 0));
  return element;
}

function figure(value) {
  if (value === null || value === undefined) return "n/a";
  return String(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(3)));
}

function marked(text, pattern) {
  return pattern ? text.split(pattern).map((piece, index) => index % 2 ? make("mark", "", piece) : piece) : [text];
}

// A box that may scroll must take the focus, or the keyboard cannot read it.
function focusable(element) {
  element.tabIndex = 0;
  return element;
}

function textOf(spans, look) {
  const pieces = spans.filter(([, text]) => text).map(([kind, text]) => make("span", kind, marked(text, look.pattern)));
  return make("div", "text", pieces.length ? pieces : make("span", "muted", "(empty)"));
}

function numbersOf(numbers, look, margins = {}) {
  return Object.entries(numbers ?? {}).map(([name, value]) => {
    const margin = Object.hasOwn(margins, name) && ` ± ${figure(margins[name])}`;
    return [make("span", name === look.sort ? "number sorted" : "number", `${name} `, make("b", "", figure(value)), margin), " "];
  });
}

function whiskerOf([zero, mean, low, high], value) {
  const parts = [["zero", zero, 0], ["range", low, high - low], ["mean", mean, 0]].map(([name, left, width]) => {
    const part = make("i", name);
    Object.assign(part.style, { left: `${left}%`, width: width ? `${width}%` : "" });
    return part;
  });
  return make("div", value < 0 ? "interval wrong" : "interval right", parts);
}

function turnOf(turn, look) {
  const credit = turn.numbers && make("div", "credit",
    make("span", "", numbersOf(turn.numbers, look, turn.margins)),
    turn.whisker && whiskerOf(turn.whisker, turn.numbers.value));
  return make("div", turn.own ? "turn own" : "turn",
    make("b", "speaker", turn.speaker),
    make("div", "",
      turn.plan && make("div", "hidden", textOf(turn.plan, look)),
      textOf(turn.text, look),
      turn.flaw && make("div", "wrong", turn.flaw),
      credit));
}

function verdictOf({ right, answer, gold }) {
  const read = gold && `: it answered ${answer || "nothing"}${right ? "" : `, not ${gold}`}`;
  return make("div", "verdict", make("b", right ? "right" : "wrong", right ? "Right" : "Wrong"), read);
}

// `path` is the entry's place in the stored card, such as "2.0", whatever the order on screen.
function entryOf(entry, path, look) {
  const { reward, advantage, ...terms } = entry.numbers ?? {};
  const isSample = entry.numbers && "reward" in entry.numbers;
  const heading = (isSample || entry.title) && make("div", "heading",
    entry.title && make("b", "", entry.title),
    isSample && make("span", "reward", make("small", "", "reward "), figure(reward)),
    isSample && advantage !== undefined && make("span", `reward ${advantage > 0 ? "right" : advantage < 0 ? "wrong" : ""}`,
      make("small", "", "advantage "), `${advantage > 0 ? "+" : ""}${figure(advantage)}`),
    look.link(path));
  const reasons = Object.entries(entry.reasons ?? {}).map(([term, reason]) => {
    const details = make("details", "reason", make("summary", "", `The judge on ${term}`), textOf([["", reason]], look));
    details.open = reason.length < 240 || Boolean(look.pattern?.test(reason));
    return details;
  });
  const text = entry.text && textOf(entry.text, look);
  const element = make("div", "entry", heading,
    entry.verdict && verdictOf(entry.verdict),
    make("div", "", numbersOf(isSample ? terms : entry.numbers, look)),
    text && (text.textContent.length > 400 ? focusable(text) : text),
    (entry.turns ?? []).map(turn => turnOf(turn, look)),
    reasons,
    (entry.notes ?? []).map(note => make("div", "muted", note)),
    entry.gate && make("div", "gate", entry.gate),
    entry.entries && make("div", "responses", entriesOf(entry.entries, `${path}.`, look)));
  element.classList.toggle("picked", look.picks(entry, path));
  return element;
}

function entriesOf(entries, prefix, look) {
  return look.ordered(entries).map(entry => entryOf(entry, prefix + entries.indexOf(entry), look));
}

function cardOf(card, look) {
  const about = [card.run, card.step !== undefined && `step ${card.step}`].filter(Boolean).map(part => ` · ${part}`);
  const context = (card.context ?? []).map(([label, text]) =>
    make("div", "text", label && make("b", "", `${label} `), marked(text, look.pattern)));
  return make("article", "",
    make("header", "", make("span", "", marked(card.title, look.pattern), about), look.link("")),
    card.numbers && make("div", "", numbersOf(card.numbers, look)),
    context.length > 0 && focusable(make("div", "context", make("div", "", context))),
    card.weights && make("div", "weights", make("span", "number", "Weights:"), " ", numbersOf(card.weights, {})),
    make("div", "entries", entriesOf(card.entries, "", look)));
}
