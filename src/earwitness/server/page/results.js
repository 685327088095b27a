// The card that shows a verdict. What has the class `live` is left out of its saved report.

import { clock, fileName, html, icon, svg } from "./elements.js";
import { save, saveReport } from "./report.js";
import { stretchesOf, timeline } from "./timeline.js";
import { CAUTION, DETECTIONS, SPEAKER, VERIFICATIONS, VOICE, decide, speakerRate, voiceRate } from "./wording.js";

const MARKS = {
  accept: "M5 12.5l4.5 4.5L19 7.5",
  reject: "M12 5v9M12 18.5v.1",
  uncertain: "M8.5 9a3.5 3.5 0 1 1 5.3 3c-1.2.8-1.8 1.4-1.8 2.5M12 18.5v.1",
  none: "M6 12h12",
};
const SAVE = "M12 4v12M7 11l5 5 5-5M5 20h14";
const SCALE_MARGIN = 5; // of score, shown beyond each threshold

const unheard = (record) => record.unheard && `Part of the file could not be heard, so it cannot pass as human: ${record.unheard}.`;

/** `uploads` holds each one's `title`, `file` and `sha256`. */
export function detectionCard(record, uploads, about, signal) {
  const notes = [
    record.truncated && "The file is cut short, and was judged as far as it goes.",
    unheard(record),
    record.track && record.tracks > 1 && `All ${record.tracks} audio tracks were heard. This is track ${record.track}, which sounds the least human.`,
  ];
  const stretches = stretchesOf(record.windows.filter(({ track }) => track === record.track), about.detector);
  const mixed = new Set(stretches.map((s) => s.decision)).size > 1;
  return card(record, DETECTIONS[record.verdict], uploads, about, [
    evidence("Human or synthetic", record.score, about.detector, VOICE, voiceRate),
    notes.map((note) => note && html("p", { class: "note" }, note)),
    recording(uploads[0].file, `${clock(record.seconds)} long, ${clock(record.speech_seconds)} of speech`, record.seconds, stretches, signal, record.tracks > 1 && record.track),
    mixed && html("p", { class: "quiet" }, "Each stretch is judged alone, so in a long recording a few may be wrong by chance."),
  ]);
}

export function verificationCard(record, uploads, about, signal) {
  const speech = [record.known_seconds, record.questioned_seconds];
  return card(record, VERIFICATIONS[record.verdict], uploads, about, [
    record.left_out && html("p", { class: "note" }, "These are one and the same recording, so the voices were not compared."),
    record.unheard && html("p", { class: "note" }, unheard(record)),
    record.score !== null && [
      !record.left_out && evidence("Do the voices match?", record.speaker_score, about.speaker, SPEAKER, speakerRate),
      evidence("Is the voice in question human?", record.bonafide_score, about.detector, VOICE, voiceRate),
    ],
    uploads.map(({ title, file }, n) => recording(file, `${title}, ${clock(speech[n])} of speech`, undefined, [], signal)),
  ]);
}

function card(record, { tone, title, meaning }, uploads, about, body) {
  const facts = [
    ...uploads.map(({ file, sha256 }) => [["SHA-256 of ", fileName(file)], sha256]),
    ["Model", `${record.model}, in earwitness ${about.version}`],
    ["Checked", `${new Date().toISOString().slice(0, 19).replace("T", " ")} UTC`],
  ];
  const element = html(
    "article",
    { class: "card result", "data-verdict": record.verdict },
    html("div", { class: `verdict ${tone}` }, html("span", { class: "mark" }, icon(MARKS[tone])), html("div", {}, html("h3", {}, title), html("p", {}, meaning))),
    body,
    html("p", { class: "caution" }, CAUTION),
    html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
    html(
      "div",
      { class: "row live" },
      html("button", { onclick: () => saveReport(element, record, uploads.at(-1).sha256) }, icon(SAVE), "Save report"),
      // A report's digest is of no use without the file, which otherwise exists only in this page.
      uploads.map(({ title, file }) => file.recorded && html("button", { onclick: () => save(file, file.name) }, icon(SAVE), `Save ${uploads.length > 1 ? title.toLowerCase() : "recording"}`)),
    ),
  );
  return element;
}

/** The score on a scale between the model's two thresholds, and the error rate at them. */
function evidence(question, score, calibration, names, rate) {
  if (score === null) return null;
  const signed = `score ${score < 0 ? "−" : "+"}${Math.abs(score).toFixed(1)}`;
  const heading = html("div", { class: "caption" }, html("h4", {}, question), html("span", { class: "quiet" }, signed));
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

function recording(file, caption, seconds, stretches, signal, track) {
  const place = html("div", { class: "wave waiting live" });
  timeline(file, seconds, stretches, signal, track).then((drawn) => place.replaceWith(drawn));
  const heading = html("div", { class: "caption" }, html("h4", {}, fileName(file)), html("span", { class: "quiet" }, caption));
  return html("div", {}, heading, place);
}
