// Choosing, searching and sorting cards. Only a screenful is laid out, so the page opens at once whatever it holds.

const SCREENFUL = 10;

const parts = item => [item, ...[...item.entries ?? [], ...item.turns ?? []].flatMap(parts)];
const isRewardedWrong = entry => entry.verdict?.right === false && (entry.numbers.reward > 0 || entry.numbers.advantage > 0);
const distinct = values => [...new Set(values)].filter(value => value !== undefined);

function wordsOf(card) {
  card.words ??= parts(card).flatMap(part => [
    part.title, part.gate, part.speaker, part.flaw, part.verdict?.answer,
    ...[part.text, part.plan].map(spans => spans?.map(([, text]) => text).join("")),
    ...(part.context ?? []).flat(), ...part.notes ?? [], ...Object.values(part.reasons ?? {}),
  ]).join("\n");
  return card.words;
}

// By the highest value, or the lowest, among what `partsOf` gives. Items without one come last.
function sorted(items, name, sign, partsOf) {
  const value = item => Math.max(...partsOf(item).map(part => part.numbers?.[name]).map(x => typeof x === "number" ? sign * x : -Infinity));
  return items.map(item => [value(item), item]).sort(([a], [b]) => (a < b) - (a > b)).map(([, item]) => item);
}

function withWrongAnswers(views) {
  const samples = views.find(view => view.name === "samples");
  if (!samples?.cards.some(card => card.entries.some(entry => entry.verdict))) return views;
  const wrong = {
    ...samples, name: "wrong", title: "Rewarded wrong answers", only: isRewardedWrong,
    about: "Groups in which a wrong answer has a reward or an advantage above 0. Those samples are framed.",
    cards: samples.cards.filter(card => card.entries.some(isRewardedWrong)),
  };
  return [samples, wrong, ...views.filter(view => view !== samples)];
}

function explore(root) {
  const views = withWrongAnswers(JSON.parse(root.querySelector("script").textContent));
  const [tabs, about, held, status, list, more, whole] =
    ["tabs", "about", "held", "status", "cards", "more", "whole"].map(name => root.querySelector(`.${name}`));
  const fields = Object.fromEntries([...root.querySelectorAll("[name]")].map(field => [field.name, field]));
  const hasLinks = "links" in root.dataset;  // in a notebook the address is the notebook's
  let view, found = [], linked = null;

  function offer(field, values, any, chosen = "") {
    field.replaceChildren(new Option(any, ""), ...values.map(value => new Option(value, value)));
    field.value = chosen;
    field.closest("label").hidden = values.length === 0;
  }

  function open(next) {
    view = next;
    for (const tab of tabs.children) tab.setAttribute("aria-pressed", tab.value === view.name);
    about.textContent = view.about;
    held.replaceChildren(...view.held.map(note => make("li", "", note)));
    root.querySelector(".stages").hidden = !view.cards.slice(0, 50).some(card => card.entries.some(entry => entry.verdict));
    const steps = distinct(view.cards.map(card => card.step)).sort((a, b) => a - b);
    const names = distinct(view.cards.flatMap(parts).flatMap(part => Object.keys(part.numbers ?? {})));
    offer(fields.run, distinct(view.cards.map(card => card.run)), "all");
    offer(fields.step, steps, "all", view.only ? "" : steps.at(-1) ?? "");
    offer(fields.sort, names, "nothing", view.only && names.length ? "reward" : "");
    fields.order.value = "1";
  }

  function look(card) {
    const query = linked ? "" : fields.search.value.trim(), sort = fields.sort.value;
    return {
      sort,
      pattern: query && new RegExp(`(${query.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i") || null,
      picks: (entry, path) => linked ? path === linked.get("entry") : Boolean(view.only?.(entry)),
      // Samples go by the chosen term, and then by their rewards. Evaluations keep their order.
      ordered: entries => card.step === undefined ? entries
        : ["reward", sort].reduce((items, name) => sorted(items, name, Number(fields.order.value), entry => name === "reward" ? [entry] : parts(entry)), entries),
      link(entry) {
        if (!hasLinks) return null;
        const link = make("a", "", "link");
        link.href = `#${new URLSearchParams({ view: view.only ? "samples" : view.name, card: card.key, entry })}`;
        link.setAttribute("aria-label", `Link to ${entry ? `entry ${entry} of ` : ""}${card.title}`);
        return link;
      },
    };
  }

  function showMore() {
    const start = list.children.length;
    list.append(...found.slice(start, start + SCREENFUL).map(card => cardOf(card, look(card))));
    more.hidden = list.children.length === found.length;
    whole.hidden = !linked;
    const step = fields.step.value && ` at step ${fields.step.value}`;
    if (linked) status.textContent = found.length ? "The link names this one." : "What the link names is not in this page.";
    else status.textContent = found.length ? `Showing ${list.children.length} of ${found.length.toLocaleString("en")}${step}.` : `Nothing in this page matches${step}.`;
    return list.children[start];
  }

  function show() {
    const { pattern, sort } = look({});
    const is = (field, value) => field.value === "" || field.value === String(value);
    found = view.cards.filter(card => linked ? card.key === linked.get("card")
      : is(fields.run, card.run) && is(fields.step, card.step) && (!pattern || pattern.test(wordsOf(card))));
    if (sort) found = sorted(found, sort, Number(fields.order.value), card => view.only ? card.entries.filter(view.only) : parts(card));
    list.replaceChildren();
    showMore();
  }

  function browse() {
    if (linked) history.pushState(null, "", location.href.split("#")[0]);
    linked = null;
    show();
  }

  function follow() {
    const asked = new URLSearchParams(hasLinks ? location.hash.slice(1) : "");
    const named = views.find(({ name }) => name === asked.get("view"));
    linked = named ? asked : null;
    if (!view || named && named !== view) open(named ?? views[0]);
    show();
    if (linked) focusable(list.querySelector(".picked") ?? list.firstChild ?? status).focus();
  }

  tabs.append(...views.map(one => Object.assign(make("button", "", one.title), {
    value: one.name,
    onclick() { open(one); browse(); },
  })));
  for (const field of Object.values(fields)) field.addEventListener("input", browse);
  more.onclick = () => focusable(showMore()).focus();
  whole.onclick = () => { browse(); fields.search.focus(); };
  if (hasLinks) addEventListener("hashchange", follow);
  root.hidden = false;
  follow();
}

// A notebook may hold several reports, and runs this once for each.
for (const root of document.querySelectorAll(".socialjax-report .explorer[hidden]")) {
  root.previousElementSibling.remove();  // which says that scripts are off
  explore(root);
}
