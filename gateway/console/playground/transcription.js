// Speech to text, through /v1/audio/transcriptions.

import { formOf, whole } from "../shared/api.js";
import { $, h } from "../shared/dom.js";
import { call, downloadButton, studio } from "./studio.js";

const EXTENSIONS = { text: "txt", srt: "srt", vtt: "vtt" };

export const reset = studio($("transcription-order"), {
  suits: (model) => model.purpose === "transcription",
  purpose: "transcription",
  usualModel: "gemini-3.5-transcribe",
  make,
});

async function make({ model, recording, language, format }) {
  const [file] = recording.files;
  const extension = EXTENSIONS[format.value];
  const body = formOf({ model: model.value, language: language.value.trim(), response_format: format.value, file });
  const { reply, facts } = await call("v1/audio/transcriptions", body, (response) => whole(response.text()));
  const transcript = new File([reply], `${file.name.replace(/\.\w+$/, "")}.${extension}`);
  return [
    h(
      "article.card.result",
      h("h3", file.name),
      reply.trim() ? h("p.text", reply.trim()) : h("p.muted", "The model heard no words."),
      h("div.actions", h("audio", { controls: true, src: URL.createObjectURL(file) }), downloadButton(transcript)),
      facts(),
    ),
  ];
}
