// An item as elements. Strings only ever become text nodes, so nothing in a dialogue is read as markup.

const LETTERS = ["A", "B"];
const DEEDS = { action: "acts", "non-verbal communication": "gestures", none: "does nothing", leave: "leaves" };
const MOST_BUTTONS = 21; // a longer scale is typed

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter(Boolean));
  return made;
}

const prose = text => element("p", { class: "text", dir: "auto" }, text);
const signed = number => String(number).replace("-", "−");

function titleView(item) {
  const name = element("mark", {}, element("bdi", {}, item.characters[item.seat].name));
  return {
    dimensions: ["How did ", name, " do?"],
    agents: ["In which conversation did ", name, " do better?"],
    credit: ["Which credit for the turns of ", name, " is fairer?"],
  }[data.kind];
}

function materialView(item) {
  const fact = (label, text) => text && element("p", { class: "text" }, element("b", {}, `${label} `), text);
  const people = item.characters.map((person, seat) =>
    element("div", { class: seat === item.seat ? "person rated" : "person" },
      element("h3", {}, person.name),
      fact("Goal", person.goal), fact("Stakes", person.stakes), fact("Secret", person.secret), fact("About", person.about)));
  const scene = element("section", { class: "card" },
    element("h2", {}, "Situation", item.relationship && element("small", {}, `Relationship: ${item.relationship}`)),
    item.situation && prose(item.situation),
    element("div", { class: "people" }, people));
  const dialogues = item.dialogues.map((turns, side) =>
    element("section", { class: "card dialogue" },
      element("h2", {}, data.kind === "agents" ? `Conversation ${LETTERS[side]}` : "Conversation"),
      turnsView(item, turns)));
  return [scene, element("div", { class: "dialogues" }, dialogues)];
}

function turnsView(item, turns) {
  const nameOf = seat => item.characters[seat].name;
  let credited = 0;
  return element("ol", {}, turns.map(turn => {
    const rated = turn.seat === item.seat;
    const hearers = turn.to.filter(seat => seat !== turn.seat).map(nameOf).join(", ");
    const audience = turn.to.length && (hearers ? `heard only by ${hearers}` : "heard by nobody");
    const manner = [DEEDS[turn.kind], audience].filter(Boolean).join(", ");
    return element("li", { class: rated ? "turn rated" : "turn" },
      element("div", { class: "bubble" },
        element("div", { class: "speaker" }, element("bdi", {}, nameOf(turn.seat)), manner && element("i", {}, ` ${manner}`)),
        turn.text && prose(turn.text)),
      rated && item.credits.length && creditsView(item, credited++));
  }));
}

function creditsView(item, index) {
  return element("div", { class: "credits" }, item.credits.map((credits, side) => {
    const fill = element("span", {});
    fill.style.width = `${Math.min(Math.max(credits[index], 0), 10) * 10}%`;
    return element("div", {},
      element("b", {}, LETTERS[side]),
      element("span", { class: "track" }, fill),
      element("span", { class: "number" }, signed(credits[index].toFixed(1))));
  }));
}

function questionsView(item) {
  if (data.kind === "dimensions") return data.dimensions.filter(({ name }) => item.dimensions.includes(name)).map(scaleView);
  const better = data.kind === "agents" ? "better" : "fairer";
  const options = [["first", `A is ${better}`], ["tie", "About the same"], ["second", `B is ${better}`]];
  return [element("fieldset", { name: "choice", "aria-labelledby": "title" }, optionsView("choice", options))];
}

function scaleView({ name, question, low, high }) {
  const label = name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const scores = Array.from({ length: high - low + 1 }, (_, step) => low + step);
  const placeholder = `${signed(low)} to ${signed(high)}`;
  return element("fieldset", { name },
    element("legend", {}, element("b", {}, label), " ", question),
    scores.length > MOST_BUTTONS
      ? element("input", { type: "number", name, min: low, max: high, placeholder, "aria-label": `${label}, ${placeholder}` })
      : optionsView(name, scores.map(score => [score, signed(score)])));
}

function optionsView(name, options) {
  return element("div", { class: "options" }, options.map(([value, label]) =>
    element("label", {}, element("input", { type: "radio", name, value }), element("span", {}, label))));
}
