// Verdicts in plain words. Every figure comes from the model's own thresholds and rates.

import { printable, span } from "./elements.js";

export const CAUTION =
  "A verdict is evidence, not proof. New generators and unfamiliar recording conditions raise " +
  "the error rates, so do not accuse anyone, or send money, on it alone.";

export const TONES = { bonafide: "accept", spoof: "reject", uncertain: "uncertain" };
export const VOICE = { reject: "Synthetic", uncertain: "Unclear", accept: "Human" };
export const SPEAKER = { reject: "Different", uncertain: "Unclear", accept: "Same" };

export function decide(score, { reject_below, accept_above }) {
  if (reject_below !== null && score < reject_below) return "reject";
  return accept_above !== null && score >= accept_above ? "accept" : "uncertain";
}

const rounded = (number) => Number(number.toPrecision(2)).toLocaleString("en");
const percent = (rate) => `${rounded(100 * rate)}\u00a0%`;

function share(rate, count, things) {
  if (!rate) return `none of ${count.toLocaleString("en")} ${things}`;
  return `up to ${percent(rate)} of ${things}${rate < 0.1 ? ` (about 1 in ${rounded(1 / rate)})` : ""}`;
}

/** How often validation gave this decision in error. */
function errorRate({ rates }, decision, positives, negatives) {
  if (!rates) return "This model's error rates have not been measured.";
  const shares = {
    reject: `${share(rates.false_reject, rates.positives, positives)} were wrongly given`,
    accept: `${share(rates.false_accept, rates.negatives, negatives)} were wrongly given`,
    uncertain:
      `${percent(Math.max(0, 1 - rates.true_accept - rates.false_reject))} of ${positives} and ` +
      `${percent(Math.max(0, 1 - rates.true_reject - rates.false_accept))} of ${negatives} were given`,
  };
  return `In validation, ${shares[decision]} this result.`;
}

export const voiceRate = (calibration, decision) =>
  errorRate(calibration, decision, "human recordings", "synthetic recordings");

export const speakerRate = (calibration, decision) =>
  errorRate(calibration, decision, "same-speaker pairs", "different-speaker pairs");

const NO_SPEECH = {
  tone: "none",
  title: "Too little speech",
  meaning: "Silence, noise, music and single words cannot be judged. Try a few seconds of talking.",
};

export const DETECTIONS = {
  bonafide: { tone: "accept", title: "Probably a human voice", meaning: "It sounds like a recording of a person. That does not say who is speaking." },
  spoof: { tone: "reject", title: "Probably a synthetic voice", meaning: "It sounds as if a computer made or converted this voice, or part of it." },
  uncertain: { tone: "uncertain", title: "Cannot tell", meaning: "The evidence is too weak either way." },
  no_speech: NO_SPEECH,
};

export const VERIFICATIONS = {
  same_speaker: { tone: "accept", title: "Probably the same person", meaning: "The voices match, and the one in question sounds human." },
  different_speaker: { tone: "reject", title: "Probably a different person", meaning: "The two voices do not match." },
  spoof: { tone: "reject", title: "Probably a synthetic voice", meaning: "The voice in question sounds computer-made, so a likeness would prove nothing." },
  uncertain: { tone: "uncertain", title: "Cannot tell", meaning: "The evidence is too weak." },
  no_speech: NO_SPEECH,
};

/** A record's headline, which points at the voice or the stretch that it rests on. */
export function headline({ verdict, voices, findings }) {
  const plain = DETECTIONS[verdict];
  const fakes = voices.filter((voice) => voice.verdict === "spoof" && !voice.ignored);
  if (fakes.length && voices.length > 1) {
    const which = fakes.map(({ voice, turns }) => `voice ${voice} (first at ${span(turns[0])})`).join(" and ");
    return { ...plain, meaning: `Of ${voices.length} voices, ${which} sounds computer-made.` };
  }
  if (fakes.length || !findings.length) return plain;
  const worst = findings.reduce((a, b) => (b.score < a.score ? b : a));
  return verdict === "spoof"
    ? { ...plain, title: "Probably partly synthetic", meaning: `The speech at ${span(worst)} sounds computer-made.` }
    : { ...plain, title: `Listen to ${span(worst)}`, meaning: "That stretch may be synthetic, though the evidence is too weak to say so." };
}

/** The headline of a comparison. */
export function comparison(record, uploads) {
  const plain = VERIFICATIONS[record.verdict];
  if (record.verdict === "no_speech") {
    const short = uploads.filter((_, n) => !record.recordings[n].voices.length);
    return { ...plain, meaning: `${short.map(({ title, file }) => `${title} (${printable(file.name)}) has too little speech.`).join(" ")} ${plain.meaning}` };
  }
  if (record.imitated) return { ...plain, meaning: "A computer-made voice imitates the known person." };
  if (record.known_unclear && record.verdict !== "spoof") return { ...plain, title: "Which voice is the known person?", meaning: "The known recording holds several. Listen to them, and pick one." };
  if (record.verdict === "spoof" && record.voice_verdict !== "spoof") return { ...plain, ...headline(record.recordings.at(-1)) };
  const { verdict, voices } = record.recordings.at(-1);
  if (voices.length > 1) return { ...plain, meaning: `${plain.meaning} Of ${voices.length} voices, the closest is voice ${record.voice}.` };
  return record.verdict === "spoof" && verdict === "spoof" ? { ...plain, ...(voices[0].verdict !== "spoof" && headline(record.recordings.at(-1))) } : plain;
}
