// Moving between items, and what clicks and keys do.

const byId = id => document.getElementById(id);
const current = () => data.items[state.place];
const questions = () => [...byId("questions").children];
const END = data.items.length;
const CHOICE_KEYS = { a: "first", b: "second", t: "tie" };
// On a radio button these would change the answer of a rater who only meant to read on.
const SCROLL_KEYS = { arrowup: -60, arrowdown: 60 };
let typed = ""; // the beginning of a score, such as "-" or "1"

function go(place) {
  state.place = Math.min(Math.max(place, -1), END);
  const item = current();
  byId("start").hidden = state.place !== -1;
  byId("item").hidden = !item;
  byId("end").hidden = state.place !== END;
  byId("saved").textContent = typed = "";
  if (item) {
    byId("title").replaceChildren(...titleView(item));
    byId("material").replaceChildren(...materialView(item));
    byId("questions").replaceChildren(...questionsView(item));
    byId("item-id").textContent = item.id;
    showAnswers();
  }
  update();
  // On the title, the arrow keys and the space bar still scroll.
  byId(item ? "title" : state.place === END ? "save" : "begin").focus({ preventScroll: true });
  scrollTo(0, 0);
  byId("answer").scrollTop = 0;
}

function showAnswers() {
  for (const input of byId("questions").querySelectorAll("input")) {
    const value = String(answerTo(current(), input.name) ?? "");
    if (input.type === "radio") input.checked = input.value === value;
    else input.value = value;
  }
  byId("comment").value = state.answers[current().id]?.comment ?? "";
}

function showProgress() {
  const statuses = data.items.map(statusOf);
  const answered = statuses.filter(status => status === "answered").length;
  byId("progress").value = answered;
  byId("count").textContent = current() ? `Item ${state.place + 1} of ${END} · ${answered} done` : `${answered} of ${END} done`;
  byId("no-storage").hidden = storageWorks;
  byId("next").textContent = statuses[state.place] === "open" ? "Skip" : "Next";
  byId("next").classList.toggle("primary", statuses[state.place] === "answered");
  if (state.place !== END) return;
  byId("tally").textContent = answered === END
    ? "You have answered every item. Thank you."
    : `You have answered ${answered} of ${END} items in full. Choose a number to go back to it, or save what you have.`;
  byId("overview").replaceChildren(...statuses.map((status, place) => {
    const button = element("button", { class: status, "aria-label": `Item ${place + 1}, ${status}` }, String(place + 1));
    button.onclick = () => go(place);
    return button;
  }));
}

function update() {
  remember();
  showProgress();
}

function answer(name, value) {
  setAnswer(current(), name, value === null || data.kind !== "dimensions" ? value : Number(value));
  update();
}

function save() {
  go(END);
  saveFile();
  update();
  byId("saved").textContent = `Look for ${fileName} among your downloads, and send it back. If you change an answer, save it again.`;
}

function showRubric() {
  byId("rubric").showModal();
  byId("rubric-title").focus();
}

function focusOn(question) {
  (question.querySelector(":checked") ?? question.querySelector("input")).focus();
}

// The question that the keys answer: the one in focus, or else the first that is still open.
function activeQuestion() {
  const open = questions().find(question => answerTo(current(), question.name) === null);
  return document.activeElement.closest("fieldset") ?? open ?? questions()[0];
}

function choose(question, value) {
  answer(question.name, value);
  showAnswers();
  focusOn(question);
}

function typeScore(key) {
  const question = activeQuestion();
  const scores = [...question.querySelectorAll("[type=radio]")].map(input => input.value);
  focusOn(question);
  if (!scores.length) return false; // a field for numbers, which takes the key itself
  // Where a scale has no positive scores, the minus sign may be left out.
  const read = text => (Number(scores.at(-1)) <= 0 && /^[1-9]/.test(text) ? `-${text}` : text);
  const text = [typed + key, key].find(text => scores.some(score => score.startsWith(read(text)))) ?? "";
  if (scores.includes(read(text))) choose(question, read(text));
  typed = text;
  return true;
}

function advance() {
  const following = questions()[questions().indexOf(document.activeElement.closest("fieldset")) + 1];
  if (following && data.kind === "dimensions") focusOn(following);
  else go(state.place + 1);
}

// Whether the key was one of the page's own.
function press(key, target) {
  if (target === byId("comment")) {
    if (key === "escape") focusOn(questions().at(-1));
    return key === "escape";
  }
  if (byId("rubric").open) {
    if (key === "r") byId("rubric").close();
    return key === "r";
  }
  if (target.type === "number" && /^([\d-]|backspace|delete)$/.test(key)) return false;
  if (current() && data.kind === "dimensions" && /^[\d-]$/.test(key)) return typeScore(key);
  if (key !== "shift") typed = "";
  if (key === "n") go(state.place + 1);
  else if (key === "p") go(state.place - 1);
  else if (key === "r") showRubric();
  else if (key === "s") save();
  else if (!current()) return false;
  else if (key in SCROLL_KEYS && target.tagName === "INPUT") scrollBy(0, SCROLL_KEYS[key]);
  else if (key === "c") byId("comment").focus();
  else if (key === "enter" && target.tagName !== "BUTTON") advance();
  else if (key === "backspace" || key === "delete") choose(target.closest("fieldset") ?? questions()[0], null);
  else if (data.kind !== "dimensions" && key in CHOICE_KEYS) choose(questions()[0], CHOICE_KEYS[key]);
  else return false;
  return true;
}

addEventListener("keydown", event => {
  const modified = event.ctrlKey || event.metaKey || event.altKey || event.isComposing;
  if (!modified && press(event.key.toLowerCase(), event.target)) event.preventDefault();
});
byId("questions").addEventListener("focusout", ({ target, relatedTarget }) => {
  if (target.name !== relatedTarget?.name) typed = "";
});
byId("questions").addEventListener("click", ({ target }) => {
  if (target.type !== "radio") return;
  // A second tap takes the answer back, since a phone has no key for that.
  choose(target.closest("fieldset"), String(answerTo(current(), target.name)) === target.value ? null : target.value);
});
byId("questions").addEventListener("input", ({ target }) => {
  if (target.type === "number") answer(target.name, target.value && target.validity.valid ? target.value : null);
});
byId("comment").oninput = ({ target }) => {
  setComment(current(), target.value);
  update();
};
byId("begin").onclick = byId("next").onclick = () => go(state.place + 1);
byId("previous").onclick = () => go(state.place - 1);
byId("show-end").onclick = () => go(END);
byId("show-rubric").onclick = showRubric;
byId("close-rubric").onclick = () => byId("rubric").close();
byId("save").onclick = save;

// The same page in another tab: without this, each would overwrite the other's answers.
addEventListener("storage", ({ key }) => {
  if (key !== storageKey) return;
  const { place } = state;
  recall();
  state.place = place;
  if (current()) showAnswers();
  showProgress();
});
addEventListener("beforeunload", event => {
  if (state.unsaved && !storageWorks) event.preventDefault();
});

history.scrollRestoration = "manual";
recall();
go(state.place);
