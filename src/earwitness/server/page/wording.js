// Verdicts in plain words. Every figure comes from the model's own thresholds and rates.

export const CAUTION =
  "A verdict is evidence, not proof. New generators and unfamiliar recording conditions raise " +
  "the error rates, so do not accuse anyone, or send money, on it alone.";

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
  uncertain: { tone: "uncertain", title: "Cannot tell", meaning: "The evidence is too weak either way. A longer or cleaner recording may settle it." },
  no_speech: NO_SPEECH,
};

export const VERIFICATIONS = {
  same_speaker: { tone: "accept", title: "Probably the same person", meaning: "The voices match, and the one in question sounds human." },
  different_speaker: { tone: "reject", title: "Probably a different person", meaning: "The two voices do not match." },
  spoof: { tone: "reject", title: "Probably a synthetic voice", meaning: "The voice in question sounds computer-made, so a likeness would prove nothing." },
  uncertain: { tone: "uncertain", title: "Cannot tell", meaning: "The evidence is too weak. Longer or cleaner recordings may settle it." },
  no_speech: NO_SPEECH,
};
