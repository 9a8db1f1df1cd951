// Making and editing pictures, through /v1/images.

import { formOf, whole } from "../shared/api.js";
import { $, button, h, showError } from "../shared/dom.js";
import { plain, several } from "../shared/words.js";
import { bytesOf } from "./media.js";
import { call, downloadButton, required, studio } from "./studio.js";

const form = $("picture-order");
const chosen = form.elements.images;

const suits = (model) => model.purpose === "image";
export const reset = studio(form, { suits, purpose: "pictures", usualModel: "gemini-3.1-flash-image", make });

async function make({ model, prompt, size, n }) {
  const fields = {
    model: model.value,
    prompt: required(prompt, "Describe the picture first."),
    n: Number(n.value),
    ...(size.value && { size: size.value }),
  };
  const images = [...chosen.files];
  const [route, body] = images.length ? ["edits", formOf({ ...fields, "image[]": images })] : ["generations", fields];
  const { reply, facts } = await call(`v1/images/${route}`, body, (response) => whole(response.json()));
  const { output_format: format, errors = [] } = reply;
  if (errors.length) {
    const message = `${several(errors.length, "picture")} failed. ${plain(errors[0].message)}`;
    showError(form.querySelector(".error"), { message });
  }
  return reply.data.map(({ b64_json, text }, place) => {
    const name = `picture-${reply.created}-${place + 1}.${format}`;
    const file = new File([bytesOf(b64_json)], name, { type: `image/${format}` });
    return h(
      "article.card.task",
      h("div.screen", h("img", { src: URL.createObjectURL(file), alt: fields.prompt })),
      h(
        "div.details",
        h("h3", { title: fields.prompt }, fields.prompt),
        text && h("p.text", text),
        facts(reply.size, reply.data.length),
        h("div.actions", downloadButton(file), button("Edit this", () => edit(file))),
      ),
    );
  });
}

function edit(file) {
  const transfer = new DataTransfer();
  transfer.items.add(file);
  chosen.files = transfer.files;
  showChosen();
  form.elements.prompt.select();
  form.elements.prompt.focus();
}

function showChosen() {
  const { length } = chosen.files;
  form.querySelector(".primary").textContent = length ? `Edit ${several(length, "picture")}` : "Make picture";
  $("no-pictures").hidden = !length;
}

chosen.onchange = showChosen;
$("no-pictures").onclick = () => {
  chosen.value = "";
  showChosen();
};
