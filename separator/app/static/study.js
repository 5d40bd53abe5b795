// The contrast study: set it up, run it, read its table and hear its first trial.

import { Listening } from "./listening.js";
import { follow, get, post, remove } from "./server.js";
import { fill, h } from "./shared/dom.js";
import { button, field, progressBar, render, select, sentence, toast } from "./widgets.js";

const BUILT_IN = [["audio", "Built-in speech and instruments"], ["laplace", "Laplace samples"], ["uniform", "Uniform samples"]];
const LINES = { logcosh: "log cosh", kurtosis: "Kurtosis", gauss: "Gaussian", default: "Whole pipeline" };

/** `choices` is changed in place. */
function form(study, choices, update) {
  const materials = [
    ...BUILT_IN.map(([signals, words]) => [{ take: null, dry: false, signals }, words]),
    ...study.takes.flatMap(({ id, name }) => [[{ take: id, dry: false }, `${name}, as recorded`], [{ take: id, dry: true }, `${name}, as dry sources to mix`]]),
  ];
  const [material] = materials.find(([values]) => Object.entries(values).every(([name, value]) => choices[name] === value)) ?? materials[0];
  Object.assign(choices, material);
  const set = (values) => (Object.assign(choices, values), update());
  const number = (label, name, values) => field(label, select(label, values.map((n) => [n, String(n)]), choices[name], (n) => set({ [name]: n })));
  const boxes = (label, name, unit) => h("fieldset.field", { disabled: Boolean(choices.take) && !choices.dry }, h("legend.note", {}, label), h("div.boxes", {}, study[name].map((value) => {
    const onchange = ({ target }) => set({ [name]: study[name].filter((other) => (other === value ? target.checked : choices[name].includes(other))) });
    return h("label", {}, h("input", { type: "checkbox", checked: choices[name].includes(value), onchange }), `${value}${unit}`);
  })));
  return [
    h("div.fields", {},
      field("Material", select("Material", materials, material, set)),
      !choices.take && number("Sources", "sources", [2, 3, 4, 6, 8]),
      number("Trials", "trials", [2, 5, 10, 30, 60])),
    h("div.fields", {}, boxes("Noise", "noises", ""), boxes("Signal over noise", "levels", " dB")),
    h("div.actions", {}, study.progress === null
      ? button("Run the study", () => post("study", { choices }).then(() => update()), "primary")
      : [progressBar("Progress of the study", 0), button("Stop", () => remove("study").then(() => update()))]),
  ];
}

function verdict({ description, finding }) {
  const links = [h("a", { href: "api/study/compare.html", target: "_blank" }, "See the charts"), " or ", h("a", { href: "api/study/compare.csv", download: "" }, "download every run")];
  return h("section.card.notice.busy", {}, h("h2", {}, finding), h("div.note", {}, h("bdi", {}, description), ". ", links, "."));
}

function scores({ table }) {
  const cell = (text, i) => h(i ? "td.number" : "th", {}, text);
  return h("section.card", {},
    h("h2", {}, "Scores"),
    h("p.note", {}, table.caption),
    h("div.scroll", { tabindex: 0 }, h("table", {},
      h("thead", {}, h("tr", {}, table.headings.map((text, i) => h(i ? "th.number" : "th", {}, LINES[text] ?? text)))),
      h("tbody", {}, table.rows.map((row) => h("tr", {}, row.map(cell)))))));
}

/** The first trial under any condition, by any contrast. Returns its element and a function that closes it. */
function trial({ settings, lines }) {
  const [controls, stage] = [h("div.fields"), h("div")];
  const heard = { setting: 0, line: lines[0] };
  let listening;
  let closed = false;
  let asking = Promise.resolve();

  function hear(values) {
    Object.assign(heard, values);
    render(controls, heard, () => [
      field("Condition", select("Condition", settings.map((words, i) => [i, words]), heard.setting, (setting) => hear({ setting }))),
      h("div.field", {}, h("span.note", {}, "Separated by"), h("div.switch", { role: "group", "aria-label": "Separated by" }, lines.map((line) =>
        h("button", { "aria-pressed": line === heard.line, onclick: () => hear({ line }) }, LINES[line] ?? line)))),
    ]);
    asking = asking.then(() => post("study/hear", heard)).then((sound) => {
      if (closed) return;
      if (!listening) {
        listening = new Listening("study", sound);
        listening.mixer.loop = listening.mixer.whole;
        stage.append(listening.mixer.element);
      }
      listening.mixer.note = sound.scores;
      listening.follow(sound);
      listening.mixer.show();
    }).catch((error) => toast(error.message));
  }

  hear({});
  const about = h("p.note", {}, "The study’s first trial. Before is the mic, and after is the source that was taken from it. Solo a source, and switch while it plays.");
  return [[h("section.card", {}, h("h2", {}, "Hear it"), about, controls), stage], () => ((closed = true), listening?.close())];
}

export function studyPage(main, signal) {
  const [setup, outcome] = [h("section.card"), h("div")];
  const lead = "FastICA finds sources by a measure of how far each is from Gaussian, called its contrast. See and hear how each contrast copes with noise.";
  fill(main, h("h1", {}, "Contrast study"), h("p.lead.muted", {}, lead), setup, outcome);
  let choices;
  let close;
  signal.addEventListener("abort", () => close?.());
  const update = follow(signal, () => get("study"), (study) => {
    choices ??= study.choices ?? { take: null, dry: false, signals: "audio", sources: 3, trials: 10, noises: study.noises, levels: study.levels };
    render(setup, [choices, study.takes, study.progress === null], () => form(study, choices, update));
    if (study.progress) setup.querySelector("progress").value = study.progress;
    render(outcome, [study.result, study.error], () => {
      close?.();
      if (!study.result) return study.error && h("section.card.notice.poor", {}, h("h2", {}, "The study failed"), h("p", {}, sentence(study.error)));
      let elements;
      [elements, close] = trial(study.result);
      return [verdict(study.result), elements, scores(study.result)];
    });
    return study.progress !== null;
  });
}
