// The running verdict on a microphone, from the server's stream.

import { openStream } from "./api.js";

/** Tells `heard` each event, or null if there will be no more. Gives the function that stops it. */
export function watch(microphone, heard) {
  const context = new AudioContext();
  const socket = openStream({ encoding: "f32le", rate: context.sampleRate });
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.event === "window") heard(event);
  };
  socket.onclose = () => heard(null);
  context.audioWorklet.addModule("page/tap.js").then(() => {
    const tap = new AudioWorkletNode(context, "tap");
    tap.port.onmessage = ({ data }) => socket.readyState === WebSocket.OPEN && socket.send(data);
    context.createMediaStreamSource(microphone).connect(tap).connect(context.destination);
  }).catch(() => socket.close());
  return () => {
    socket.onmessage = socket.onclose = null;
    socket.close();
    context.close();
  };
}
