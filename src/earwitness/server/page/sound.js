// A recording's samples, and playing them.

import { call } from "./api.js";

// A browser decodes a file whole and at its full rate, so long ones come from the server, at 16 kHz.
const MOST_LOCAL_SECONDS = 300;
const MOST_LOCAL_BYTES = 20e6;
const VOICE_NOTE_BYTES_PER_SECOND = 2000;
const TOLERANCE_SECONDS = 0.25;

const decode = async (blob, rate) =>
  new OfflineAudioContext(1, 1, rate).decodeAudioData(await blob.arrayBuffer());

/** The server decodes what the browser cannot, or hears as another length than `seconds`, and one `track` of several. */
export async function samplesOf(file, seconds, signal, track) {
  if (!track && file.size <= MOST_LOCAL_BYTES && (seconds ?? file.size / VOICE_NOTE_BYTES_PER_SECOND) <= MOST_LOCAL_SECONDS) {
    const samples = await decode(file, 44100).catch(() => null);
    if (samples && !(Math.abs(samples.duration - seconds) > TOLERANCE_SECONDS)) return samples;
  }
  return decode(await (await call("v1/decode", track ? { file, track } : { file }, signal)).blob(), 16000);
}

/** The largest magnitude in each of `count` stretches, as a share of the largest of all. */
export function peaksOf(samples, count) {
  const peaks = new Float32Array(count);
  for (let channel = 0; channel < samples.numberOfChannels; channel++) {
    const data = samples.getChannelData(channel);
    for (let n = 0; n < data.length; n++) {
      const stretch = Math.floor((n * count) / data.length);
      peaks[stretch] = Math.max(peaks[stretch], Math.abs(data[n]));
    }
  }
  const largest = Math.max(...peaks) || 1;
  return peaks.map((peak) => peak / largest);
}

let context;
let playing; // only one recording sounds at a time

export function silence() {
  playing?.();
}

/** Plays from `start` to `end`, telling `moved` the position and whether it still sounds. */
export function play(samples, start, end, moved) {
  silence();
  if (navigator.audioSession) navigator.audioSession.type = "playback"; // past iOS's mute switch
  context ??= new AudioContext();
  context.resume();
  const source = new AudioBufferSourceNode(context, { buffer: samples });
  const origin = context.currentTime - start;
  const position = () => Math.min(context.currentTime - origin, end);
  const timer = setInterval(() => moved(position(), true), 40);
  playing = source.onended = (ended) => {
    clearInterval(timer);
    playing = source.onended = null;
    source.stop();
    if (navigator.audioSession) navigator.audioSession.type = "auto";
    moved(ended ? end : position(), false);
  };
  source.connect(context.destination);
  source.start(0, start, end - start);
  moved(start, true);
}
