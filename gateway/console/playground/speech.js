// Text to speech, through /v1/audio/speech.

import { json, whole } from "../shared/api.js";
import { $, h, offer } from "../shared/dom.js";
import { recall } from "../shared/kept.js";
import { wavOf } from "./media.js";
import { call, downloadButton, required, studio } from "./studio.js";

const form = $("speech-order");

const suits = (model) => model.purpose === "speech";
export const reset = studio(form, { suits, purpose: "speech", usualModel: "gemini-3.8-flash-tts", make });

export async function refresh(signal) {
  if (form.elements.voice.length) return;
  const { voices } = await json("v1/audio/voices", { signal });
  offer(form.elements.voice, voices.map(({ id, name }) => [id, name]), recall(form.id)?.voice);
}

async function make({ model, input, voice, instructions }) {
  const body = {
    model: model.value,
    input: required(input, "Write what is to be said first."),
    voice: voice.value,
    response_format: "pcm",
    ...(instructions.value.trim() && { instructions: instructions.value }),
  };
  const { reply, facts } = await call("v1/audio/speech", body, (response) => whole(response.blob()));
  const file = new File([wavOf([reply])], `speech-${body.voice}.wav`, { type: "audio/wav" });
  const player = h("audio", { controls: true, src: URL.createObjectURL(file) });
  const actions = h("div.actions", player, downloadButton(file));
  return [h("article.card.result", h("p.text", body.input), actions, facts(body.voice))];
}
