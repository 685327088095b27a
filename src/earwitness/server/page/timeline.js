// A recording's waveform, a lane for each voice, and its findings. All of them play where clicked.

import { clock, html, icon, printable, signed, span, svg } from "./elements.js";
import { peaksOf, play, samplesOf, silence } from "./sound.js";
import { TONES, VOICE } from "./wording.js";

const BARS = 150;
const HEIGHT = 100;
const FINDINGS_SHOWN = 8;
const PLAY = "M8 5v14l11-7z";
const PAUSE = "M7 5h3v14H7zM14 5h3v14h-3z";

const toneOf = (voice) => (voice.ignored ? "none" : TONES[voice.verdict]);

/** The lanes and findings come from `record` alone, so they are there even if nothing can be played. */
export function timeline(file, record, signal) {
  const { voices, findings, seconds, tracks } = record;
  const place = html("div", { class: "wave waiting" });
  const players = new Map();
  const playerOf = (track) => {
    if (!players.has(track)) players.set(track, player(file, record, track, signal));
    return players.get(track);
  };
  const host = html("div", {}, place);
  async function show(track) {
    const found = await playerOf(track);
    if (host.firstChild !== found.element) host.replaceChildren(found.element);
    return found;
  }
  const hear = async (voice, { start, end }) => (await show(voice.track)).go?.(start, true, end);
  show(record.track ?? 1);

  function lane(voice) {
    const where = [tracks > 1 && `track ${voice.track}`, voice.channel && `channel ${voice.channel}`];
    const facts = [`${clock(Math.round(voice.speech_seconds))} of speech`, ...where, voice.ignored && "ignored"];
    const box = (turn, tone) =>
      svg(
        "rect",
        { class: tone, x: turn.start, width: Math.max(turn.end - turn.start, seconds / 200), height: 1, onclick: () => hear(voice, turn) },
        svg("title", {}, span(turn)),
      );
    const longest = voice.turns.reduce((a, b) => (b.end - b.start > a.end - a.start ? b : a));
    return html(
      "li",
      { class: "lane" },
      html(
        "div",
        { class: "caption" },
        html("button", { class: `chip ${toneOf(voice)}`, onclick: () => hear(voice, longest) }, `Voice ${voice.voice} `, html("b", {}, VOICE[TONES[voice.verdict]]), ` ${signed(voice.score)}`),
        html("span", { class: "quiet" }, facts.filter(Boolean).join(", ")),
      ),
      svg(
        "svg",
        { viewBox: `0 0 ${seconds} 1`, preserveAspectRatio: "none", role: "img", "aria-label": voice.turns.map(span).join(", ") },
        voice.turns.map((turn) => box(turn, toneOf(voice))),
        findings.filter((one) => one.voice === voice.voice).map((one) => box(one, "reject")),
      ),
    );
  }

  const chips = findings.map((one) =>
    html("li", {}, html("button", { class: `chip ${TONES[one.verdict]}`, onclick: () => hear(voices[one.voice - 1], one) }, html("b", {}, one.verdict === "spoof" ? "Synthetic" : "Maybe synthetic"), ` ${span(one)}`)),
  );
  const [first, rest] = [chips.slice(0, FINDINGS_SHOWN), chips.slice(FINDINGS_SHOWN)];
  return html(
    "div",
    { class: "timeline" },
    first.length && html("ul", { class: "findings", "aria-label": "Findings" }, first),
    rest.length && html("details", {}, html("summary", {}, `${rest.length} more`), html("ul", { class: "findings" }, rest)),
    host,
    voices.length && html("ul", { "aria-label": "Voices" }, voices.map(lane)),
  );
}

/** One track's waveform, which is a slider to the keyboard; and `go`, which moves in it. */
async function player(file, { voices, findings, seconds, tracks }, track, signal) {
  const samples = await samplesOf(file, seconds, signal, tracks > 1 && track).catch(() => null);
  if (!samples) return { element: html("p", { class: "quiet" }, "This recording cannot be played here.") };
  const length = samples.duration;
  const own = voices.filter((voice) => voice.track === track);
  const stretches = [
    ...findings.filter((one) => voices[one.voice - 1].track === track).map((one) => ({ ...one, decision: "reject" })),
    ...own.flatMap((voice) => voice.turns.map((turn) => ({ ...turn, decision: toneOf(voice) }))),
  ];
  const decisionAt = (time) => stretches.find((s) => s.start <= time && time <= s.end)?.decision;
  let [position, sounding] = [0, false];

  function moved(time, stillSounding) {
    if (stillSounding !== sounding) {
      button.replaceChildren(icon(stillSounding ? PAUSE : PLAY));
      button.setAttribute("aria-label", stillSounding ? "Pause" : "Play");
    }
    [position, sounding] = [time, stillSounding];
    head.setAttribute("transform", `translate(${(BARS * time) / length})`);
    readout.textContent = `${clock(time)} / ${clock(length)}`;
    // A screen reader would talk over the recording if this followed the playing.
    if (!sounding) describe();
  }
  function describe() {
    slider.setAttribute("aria-valuenow", position.toFixed(1));
    slider.setAttribute("aria-valuetext", `${clock(position)} ${VOICE[decisionAt(position)] ?? ""}`);
  }
  function go(time, sounds, end = length) {
    const within = Math.min(Math.max(time, 0), length);
    if (sounds) play(samples, within, Math.max(within, Math.min(end, length)), moved);
    else moved(within, false);
    describe();
  }
  const toggle = () => (sounding ? silence() : go(position < length - 0.1 ? position : 0, true));

  function onkeydown(event) {
    const step = Math.max(1, length / 50);
    const moves = {
      ArrowLeft: -step, ArrowDown: -step, PageDown: -10 * step, Home: -length,
      ArrowRight: step, ArrowUp: step, PageUp: 10 * step, End: length,
    };
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === " " || event.key === "Enter") toggle();
    else if (event.key in moves) go(position + moves[event.key], sounding);
    else return;
    event.preventDefault();
  }
  function onclick(event) {
    const { left, width } = slider.getBoundingClientRect();
    go((length * (event.clientX - left)) / width, true);
  }

  const head = svg("path", { class: "head", d: `M0 0V${HEIGHT}` });
  const label = `Position in ${printable(file.name)}`;
  const slider = html(
    "div",
    { class: "wave", role: "slider", tabindex: 0, "aria-label": label, "aria-valuemin": 0, "aria-valuemax": length.toFixed(1), onclick, onkeydown },
    svg("svg", { viewBox: `0 0 ${BARS} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true }, drawing(samples, decisionAt), head),
  );
  const button = html("button", { class: "play", "aria-label": "Play", onclick: toggle }, icon(PLAY));
  const readout = html("span", { class: "time" });
  moved(0, false);
  return { element: html("div", { class: "player" }, html("div", { class: "controls" }, button, readout), slider), go };
}

function drawing(samples, decisionAt) {
  const scale = BARS / samples.duration;
  return Array.from(peaksOf(samples, BARS), (peak, n) => {
    const height = (1.5 + 0.82 * HEIGHT * peak ** 0.8).toFixed(1);
    const tone = decisionAt((n + 0.5) / scale) ?? "none";
    return svg("rect", { class: `bar ${tone}`, x: n + 0.2, y: (HEIGHT - height) / 2, width: 0.6, height, rx: 0.3, ry: 1.2 });
  });
}
