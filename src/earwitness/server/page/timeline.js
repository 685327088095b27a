// Window scores over the waveform. It plays where clicked, and is a slider to the keyboard.

import { clock, html, icon, printable, svg } from "./elements.js";
import { peaksOf, play, samplesOf, silence } from "./sound.js";
import { VOICE, decide } from "./wording.js";

const BARS = 150;
const HEIGHT = 100;
const JOINED_SECONDS = 1.5;
const PLAY = "M8 5v14l11-7z";
const PAUSE = "M7 5h3v14H7zM14 5h3v14h-3z";

/** Neighbouring windows that were judged alike, joined. */
export function stretchesOf(windows, calibration) {
  const stretches = [];
  for (const { start, end, score } of windows) {
    const [last, decision] = [stretches.at(-1), decide(score, calibration)];
    if (last?.decision === decision && start - last.end < JOINED_SECONDS) last.end = end;
    else stretches.push({ start, end, decision });
  }
  return stretches;
}

/** `seconds` is the server's measure of the length, if it gave one. */
export async function timeline(file, seconds, stretches, signal, track) {
  const samples = await samplesOf(file, seconds, signal, track).catch(() => null);
  if (!samples) return html("p", { class: "quiet" }, "This recording cannot be played here.");
  const length = samples.duration;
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
  function go(time, sounds) {
    const within = Math.min(Math.max(time, 0), length);
    if (sounds) play(samples, within, moved);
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

  const head = svg("path", { class: "head live", d: `M0 0V${HEIGHT}` });
  const label = `Position in ${printable(file.name)}`;
  const slider = html(
    "div",
    { class: "wave", role: "slider", tabindex: 0, "aria-label": label, "aria-valuemin": 0, "aria-valuemax": length.toFixed(1), onclick, onkeydown },
    svg("svg", { viewBox: `0 0 ${BARS} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": true }, drawing(samples, stretches, decisionAt), head),
  );
  const button = html("button", { class: "play live", "aria-label": "Play", onclick: toggle }, icon(PLAY));
  const readout = html("span", { class: "time" });
  const chips = stretches.map(({ start, end, decision }) =>
    html("li", {}, html("button", { class: `chip ${decision}`, onclick: () => go(start, true) }, html("b", {}, VOICE[decision]), ` ${clock(start)}–${clock(Math.min(Math.round(end), length))}`)),
  );
  moved(0, false);
  return html(
    "div",
    { class: "timeline" },
    slider,
    html("div", { class: "controls" }, button, readout, chips.length && html("ul", { "aria-label": "Stretches of speech" }, chips)),
  );
}

function drawing(samples, stretches, decisionAt) {
  const scale = BARS / samples.duration;
  const bands = stretches.map(({ start, end, decision }) =>
    svg("rect", { class: `band ${decision}`, x: start * scale, width: (end - start) * scale, height: HEIGHT }),
  );
  const bars = Array.from(peaksOf(samples, BARS), (peak, n) => {
    const height = (1.5 + 0.82 * HEIGHT * peak ** 0.8).toFixed(1);
    const tone = decisionAt((n + 0.5) / scale) ?? "none";
    return svg("rect", { class: `bar ${tone}`, x: n + 0.2, y: (HEIGHT - height) / 2, width: 0.6, height, rx: 0.3, ry: 1.2 });
  });
  return [bands, bars];
}
