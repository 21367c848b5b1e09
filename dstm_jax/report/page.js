"use strict";
// Users' text enters the page only as text nodes, through `make`.
const { topics, order, words, breakdowns } = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const whole = (number) => number.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 && share > 0 ? 1 : 0)}%`;
const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

const total = sum(topics.map((topic) => topic.documents)) || 1;
const folded = words.map(([word]) => fold(word));
for (const by of breakdowns) {
  by.totals = by.groups.map((_, g) => sum(by.counts.map((row) => row[g])));
  by.shares = by.counts.map((row) => row.map((count, g) => count / (by.totals[g] || 1)));
}
let chosen = order[0];
let breakdown = breakdowns[0];

function make(tag, attributes, ...children) {
  const drawn = ["g", "circle", "text", "title"].includes(tag);
  const node = drawn ? document.createElementNS($("#map").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}
const hint = (text, tag = "span") => make(tag, { class: "hint" }, text);
const cut = (text) => make("span", { class: "cut", title: text }, text);
const number = (k) => make("span", { class: "number" }, k);
const track = (share) => make("span", { class: "track" }, make("i", { style: `width: ${100 * share}%` }));
const section = (title, note, ...body) => make("section", {}, make("h3", {}, title), hint(note, "p"), ...body);

function bars(rows, label, most = Math.max(...rows.map(([, share]) => share)) || 1) {
  const cells = rows.flatMap(([name, share]) => [label(name), track(share / most), hint(percent(share))]);
  return make("div", { class: "bars" }, cells);
}

// The list, and search

function search(query) {
  const found = new Map();
  const matched = [];
  for (const term of fold(query).split(/[\s,]+/).filter(Boolean)) {
    let at = folded.indexOf(term);
    if (at < 0) at = folded.findIndex((word) => word.startsWith(term));
    if (at < 0) at = folded.findIndex((word) => word.includes(term));
    if (at < 0) continue;
    const [word, ...uses] = words[at];
    matched.push(word);
    for (const [k, share] of uses) found.set(k, (found.get(k) ?? 0) + share / 100);
  }
  const rows = [...found].map(([k, share]) => [k, share / matched.length]).sort((a, b) => b[1] - a[1]);
  const named = order.filter((k) => topics[k].named && !found.has(k) && fold(topics[k].title).includes(fold(query)));
  return { matched, rows: [...rows, ...named.map((k) => [k, 0])] };
}

function showList() {
  const query = $("#search").value.trim();
  const { matched, rows } = query ? search(query) : { rows: order.map((k) => [k, topics[k].documents / total]) };
  $("#found").textContent = !query ? "Topics by share of documents"
    : matched.length ? `Topics by their share of “${matched.join("”, “")}”`
    : rows.length ? "Topics with this name" : `No topic has the word “${query}”.`;
  $("#list").replaceChildren(...rows.map(([k, share]) => make(
    "button", { "data-topic": k },
    number(k), cut(topics[k].title), hint(query && !share ? "" : percent(share)), track(share / (rows[0][1] || 1)),
  )));
  const listed = new Set(rows.map(([k]) => k));
  for (const node of $("#map").children) node.classList.toggle("faded", !listed.has(+node.dataset.topic));
  choose(query && rows.length ? rows[0][0] : chosen);
}

// One topic

function marked(text, topic) {
  const own = [...topic.top, ...topic.telling].map(([word]) => word).sort((a, b) => b.length - a.length);
  const patterns = own.map((word) => {
    const plain = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replaceAll("_", "[_ -]");
    const unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(word);
    return unspaced ? plain : `(?<![\\p{L}\\p{N}])${plain}(?![\\p{L}\\p{N}])`;
  });
  return text.split(new RegExp(`(${patterns.join("|")})`, "iu")).map((part, i) => (i % 2 ? make("mark", {}, part) : part));
}

function tabs() {
  return breakdowns.map((by, i) => make("button", { class: "cut", "data-by": i, "aria-pressed": by === breakdown }, by.column.replace(/^\d+$/, "column $&")));
}

function spread(k) {
  const { groups, period, shares, counts, totals } = breakdown;
  const most = Math.max(...shares[k]);
  const columns = groups.map((group, g) => make("i", {
    style: `height: ${(100 * shares[k][g]) / (most || 1)}%`,
    title: `${group}: ${percent(shares[k][g])}, ${whole(counts[k][g])} of ${whole(totals[g])}`,
  }));
  const rows = groups.map((group, g) => [group, shares[k][g]]);
  const highest = rows.length > 8 ? rows.filter(([, share]) => share).sort((a, b) => b[1] - a[1]).slice(0, 8) : rows;
  return make(
    "section", {},
    make("div", { class: "heading" }, make("h3", {}, "By"), make("div", { class: "tabs" }, tabs())),
    hint(period ? `This topic's share of each ${period}'s documents; the highest is ${percent(most)}.`
      : `This topic's share of each group's documents${rows.length > 8 ? ", where it is highest" : ""}.`, "p"),
    period ? [make("div", { class: "trend" }, columns), make("div", { class: "ends" }, hint(groups[0]), hint(groups.at(-1)))]
      : bars(highest, cut),
  );
}

function choose(k) {
  chosen = k;
  const topic = topics[k];
  const fact = (value, name, title) => make("div", { title }, make("dd", {}, value), make("dt", {}, name));
  const word = (text) => make("button", { class: "cut", "data-word": text, title: `Search for ${text}` }, text);
  const quotes = topic.typical.map(([row, text]) => make(
    "blockquote", {}, make("p", { dir: "auto" }, marked(text, topic)), make("span", { class: "hint", title: "Its place among the records" }, `#${row + 1}`),
  ));
  const near = topic.near.map((j) => make("button", { class: "cut", "data-topic": j }, `${j} · ${topics[j].title}`));
  $("#topic").replaceChildren(...[
    make("div", { class: "heading" }, number(k), make("h2", {}, topic.title)),
    make(
      "dl", { class: "facts" },
      fact(whole(topic.documents), "documents", "Those whose main topic this is"),
      fact(percent(topic.documents / total), "of documents", "Of those that have a topic"),
      fact(percent(topic.tokens), "of fitted words", "Its share of the words that the model was fitted to"),
      topic.coherence === null ? null : fact(topic.coherence.toFixed(2), "coherence", "NPMI of the top ten words, from -1 (never together) to 1 (always)"),
    ),
    make(
      "div", { class: "pair" },
      section("Top words", "Each word's share of this topic.", bars(topic.top, word)),
      section("Most telling words", "This topic's share of each word.", bars(topic.telling, word, 1)),
    ),
    topic.focused.length && section("Focused terms", "The words that the topic selects: it uses them far more than their frequency would suggest.", make("p", {}, topic.focused.join(", "))),
    quotes.length && make("section", {}, make("h3", {}, "Typical documents"), quotes),
    breakdown && spread(k),
    near.length && make("div", { class: "heading" }, make("h3", {}, "Nearest topics"), make("div", { class: "tabs" }, near)),
  ].filter(Boolean));
  for (const node of document.querySelectorAll("#list [data-topic], #map g, #grid [data-topic]")) {
    node.classList.toggle("chosen", +node.dataset.topic === k);
  }
  const [list, row] = [$("#list"), $("#list .chosen")];
  if (row) list.scrollTop = Math.min(row.offsetTop, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
}

// All topics

function showMap() {
  const upright = innerWidth < 600;
  const circles = topics.map(({ circle: [x, y, r] }) => (upright ? [y, x, r] : [x, y, r]).map((length) => 800 * length));
  const edge = (axis, side) => side * Math.max(...circles.map((circle) => side * circle[axis] + circle[2] + 6));
  const [left, top] = [edge(0, -1), edge(1, -1)];
  $("#map").setAttribute("viewBox", [left, top, edge(0, 1) - left, edge(1, 1) - top].join(" "));
  $("#map").style.minWidth = `${(upright ? 45 : 65) * Math.sqrt(topics.length)}px`;
  $("#map").style.maxHeight = `${(upright ? 1.6 : 1) * Math.min(820, 280 + 14 * topics.length)}px`;
  const ruler = make("canvas", {}).getContext("2d");
  ruler.font = `100px ${getComputedStyle(document.body).fontFamily}`;
  $("#map").append(...circles.map(([x, y, r], k) => {
    const { title, named, documents } = topics[k];
    const size = Math.min(Math.max(r / 4, upright ? 17 : 12), 24, r);
    const fits = (line) => (ruler.measureText(line).width * size) / 100 < 1.75 * r;
    const parts = title.split(named ? " " : ", ").slice(0, Math.max(0, Math.min(3, Math.floor((1.45 * r) / (1.15 * size)) - 1)));
    const shortened = (line) => (fits(line) || line.length < 3 ? line : shortened(`${line.slice(0, -2)}…`));
    const lines = [k, ...parts.map(shortened).filter((line) => line.length > 4 || !line.endsWith("…"))];
    return make(
      "g", { "data-topic": k },
      make("title", {}, `${k} · ${title}: ${whole(documents)} documents`),
      make("circle", { cx: x, cy: y, r }),
      lines.map((line, i) => make("text", { x, y: y + 1.15 * size * (i - (lines.length - 1) / 2), "font-size": size, class: i ? "" : "id" }, line)),
    );
  }));
}

function showGrid() {
  const { groups, shares, counts, totals } = breakdown;
  // A small group's shares are extreme by chance, and must not wash out the others' colours.
  const large = (g) => totals[g] >= sum(totals) / groups.length / 4;
  const most = Math.max(...shares.map((row) => Math.max(...row.filter((_, g) => large(g))))) || 1;
  const cell = (k, g) => {
    const depth = Math.min(shares[k][g] / Math.max(most, 0.05), 1) ** 0.8;
    return make("td", {
      class: depth > 0.7 ? "strong" : "",
      style: `background: color-mix(in srgb, var(--accent) ${100 * depth}%, var(--page))`,
      title: `${groups[g]}: ${whole(counts[k][g])} of ${whole(totals[g])} documents`,
    }, counts[k][g] ? +(100 * shares[k][g]).toFixed(most < 0.1 ? 1 : 0) || "·" : "");
  };
  $(".wide .tabs").replaceChildren(...tabs());
  $("#grid").classList.toggle("crowded", groups.length > 8);
  $("#grid").replaceChildren(
    make("thead", {}, make("tr", {}, make("th", { class: "corner" }, "documents"), groups.map((group, g) => make(
      "th", { scope: "col" }, cut(group), make("span", { title: "Documents" }, totals[g].toLocaleString("en", { notation: "compact" })),
    )))),
    make("tbody", {}, order.map((k) => make(
      "tr", {},
      make("th", { scope: "row" }, make("button", { "data-topic": k }, number(k), cut(topics[k].title))),
      groups.map((_, g) => cell(k, g)),
    ))),
  );
}

document.addEventListener("click", (event) => {
  const node = event.target.closest("[data-topic], [data-word], [data-by]");
  if (!node) return;
  const { topic, word, by } = node.dataset;
  if (word !== undefined) {
    $("#search").value = word;
    showList();
    $("#search").scrollIntoView({ block: "nearest" });
  } else if (by !== undefined) {
    breakdown = breakdowns[by];
    showGrid();
    choose(chosen);
  } else {
    choose(+topic);
    const { top } = $("#topic").getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) $("#topic").scrollIntoView({ behavior: "smooth" });
  }
});
$("#search").addEventListener("input", showList);

showMap();
if (breakdown) showGrid();
showList();
