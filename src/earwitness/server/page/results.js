// The cards that show a verdict.

import { clock, fileName, html, icon, printable, signed, svg } from "./elements.js";
import { save, saveReport } from "./report.js";
import { timeline } from "./timeline.js";
import { CAUTION, SPEAKER, VOICE, comparison, decide, headline, speakerRate, voiceRate } from "./wording.js";

const MARKS = {
  accept: "M5 12.5l4.5 4.5L19 7.5",
  reject: "M12 5v9M12 18.5v.1",
  uncertain: "M8.5 9a3.5 3.5 0 1 1 5.3 3c-1.2.8-1.8 1.4-1.8 2.5M12 18.5v.1",
  none: "M6 12h12",
};
const SAVE = "M12 4v12M7 11l5 5 5-5M5 20h14";
const SCALE_MARGIN = 5; // of score, shown beyond each threshold

const note = (...text) => html("p", { class: "note" }, html("span", {}, text));

/** `uploads` holds each one's `title`, `file` and `sha256`. */
export function detectionCard(record, uploads, about, signal) {
  return card(record, headline(record), uploads, about, [
    recording(uploads[0], record, about, signal),
    !record.findings.some(({ verdict }) => verdict !== "spoof") && evidence("Human or synthetic", record.score, about.detector, VOICE, voiceRate),
  ]);
}

/** `pick` is called with the number of the known voice that the user chooses; `picked` is the last. */
export function verificationCard(record, uploads, about, signal, pick, picked) {
  const compared = !record.left_out && !record.known_unclear;
  const choices = record.recordings[0].voices.map(({ voice }) =>
    html("button", { "aria-pressed": voice === picked, onclick: () => pick(voice) }, `Use voice ${voice}`),
  );
  return card(record, comparison(record, uploads), uploads, about, [
    choices.length > 1 && html("div", { class: "row", role: "group", "aria-label": "The known person" }, choices),
    record.left_out && note("These are one and the same recording, so the voices were not compared."),
    record.known_synthetic && note("The known voice itself sounds synthetic."),
    record.score !== null && [
      compared && evidence("Do the voices match?", record.speaker_score, about.speaker, SPEAKER, speakerRate),
      evidence("Is the voice in question human?", record.bonafide_score, about.detector, VOICE, voiceRate),
    ],
    uploads.map((upload, n) => recording(upload, record.recordings[n], about, signal, true)),
  ]);
}

/** `record` is the recording's own, and `matches` are from the gallery. */
export function searchCard(record, matches, uploads, about, signal) {
  const named = ({ name, clone }) => `${clone ? "a clone of " : ""}${printable(name)}`;
  const title = matches.length
    ? { tone: matches.some(({ clone }) => clone) ? "reject" : "uncertain", title: `Sounds like ${named(matches[0])}`, meaning: "A match says whose voice it resembles; the lanes say whether it is human." }
    : { tone: "none", title: "No match in the gallery", meaning: "That does not rule anybody out." };
  const rows = matches.map((match) => html("li", {}, `Voice ${match.voice}: `, html("bdi", {}, named(match)), ` ${signed(match.score)} `, html("span", { class: "quiet" }, printable(match.tags.join(", ")))));
  return card(record, title, uploads, about, [rows.length && html("ul", { "aria-label": "Matches" }, rows), recording(uploads[0], record, about, signal)]);
}

function card(record, { tone, title, meaning }, uploads, about, body) {
  const facts = [
    ...uploads.map(({ file, sha256 }) => [["SHA-256 of ", fileName(file)], sha256]),
    ["Model", `${record.model}, in earwitness ${about.version}`],
  ];
  const problem = html("p", { class: "problem", role: "alert" });
  function report() {
    problem.textContent = "";
    saveReport(record, uploads).catch((error) => (problem.textContent = `Not saved: ${error.message}`));
  }
  return html(
    "article",
    { class: "card result", "data-verdict": record.verdict },
    html("div", { class: `verdict ${tone}` }, html("span", { class: "mark" }, icon(MARKS[tone])), html("div", {}, html("h3", {}, title), html("p", {}, meaning))),
    body,
    html("p", { class: "caution" }, CAUTION),
    html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    problem,
    html(
      "div",
      { class: "row" },
      html("button", { onclick: report }, icon(SAVE), "Save report"),
      // A report's digest is of no use without the file, which otherwise exists only in this page.
      uploads.map(({ title, file }) => file.recorded && html("button", { onclick: () => save(file, file.name) }, icon(SAVE), `Save ${uploads.length > 1 ? title.toLowerCase() : "recording"}`)),
    ),
  );
}

/** The score on a scale between the model's two thresholds, and the error rate at them. */
function evidence(question, score, calibration, names, rate) {
  if (score === null) return null;
  const heading = html("div", { class: "caption" }, html("h4", {}, question), html("span", { class: "quiet" }, `score ${signed(score)}`));
  const { reject_below: low = null, accept_above: high = null } = calibration ?? {};
  if (low === null || high === null) return html("div", {}, heading, html("p", { class: "quiet" }, "This model has no thresholds or error rates of its own for this."));

  // Each zone takes a third of the scale, however far apart the thresholds are.
  const decision = decide(score, calibration);
  const thirds = {
    reject: 1 - Math.min((low - score) / SCALE_MARGIN, 0.94),
    uncertain: 1 + (score - low) / (high - low),
    accept: 2 + Math.min((score - high) / SCALE_MARGIN, 0.94),
  };
  const zones = Object.keys(names);
  return html(
    "div",
    { class: "evidence" },
    heading,
    svg(
      "svg",
      { role: "img", "aria-label": names[decision] },
      zones.map((zone, n) => [
        svg("rect", { class: `zone ${zone}`, x: `${33.5 * n}%`, y: 6, width: "33%", height: 8, rx: 4 }),
        svg("text", { class: zone === decision ? `chosen ${zone}` : "", x: `${33.5 * n + 16.5}%`, y: 36 }, names[zone]),
      ]),
      svg("circle", { class: decision, cx: `${(100 * thirds[decision]) / 3}%`, cy: 10, r: 8.5 }),
    ),
    html("p", { class: "rate" }, rate(calibration, decision)),
  );
}

/** One file, with all that `detect` says of it. */
function recording({ title, file }, record, about, signal, titled = false) {
  const caption = `${titled ? `${title}, ` : ""}${clock(record.seconds)} long, ${clock(record.speech_seconds)} of speech`;
  const advice = record.reasons.map((name) => html("li", {}, about.advice[name]));
  return html(
    "div",
    { class: "heard" },
    html("div", { class: "caption" }, html("h4", {}, fileName(file)), html("span", { class: "quiet" }, caption)),
    record.truncated && note("The file is cut short, and was judged as far as it goes."),
    record.unheard && note(`Part of the file could not be heard, so it cannot pass as human: ${record.unheard}.`),
    record.track && record.tracks > 1 && note(`All ${record.tracks} audio tracks were heard. Track ${record.track} sounds the least human.`),
    timeline(file, record, signal),
    advice.length && html("details", record.verdict === "uncertain" ? { open: "" } : {}, html("summary", {}, "What weakened the evidence"), html("ul", { class: "reasons" }, advice)),
  );
}
