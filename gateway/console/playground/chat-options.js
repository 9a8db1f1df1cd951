// The chat's options, and the request that they make.

import { $ } from "../shared/dom.js";
import { keepForm, recall } from "../shared/kept.js";
import { offerModels } from "../shared/session.js";

const WEATHER_TOOL = {
  type: "function",
  function: {
    name: "get_weather",
    description: "The current weather in a city.",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  },
};
/** Those whose models answer a typed message. */
const PURPOSES = ["chat", "image", "speech"];
const form = $("options");
const options = form.elements;

export const hasModel = () => Boolean(options.model.value);

export function offerChatModels() {
  offerModels(form, (model) => PURPOSES.includes(model.purpose), "chat", recall(form.id)?.model, "gemini-3.8-flash");
}

/** It throws if what was typed cannot be a request. */
export function build(messages) {
  const { model, system, effort, temperature, tool } = options;
  return {
    model: model.value,
    messages: system.value.trim() ? [{ role: "system", content: system.value }, ...messages] : messages,
    ...(effort.value && { reasoning_effort: effort.value }),
    ...(temperature.value && { temperature: temperature.valueAsNumber }),
    ...(tool.checked && { tools: [WEATHER_TOOL] }),
    ...otherFields(),
    stream: true,
    stream_options: { include_usage: true },
  };
}

function otherFields() {
  let fields;
  try {
    fields = JSON.parse(options.extra.value.trim() || "{}");
  } catch (error) {
    throw new Error(`The other fields are not valid JSON: ${error.message}`);
  }
  if (fields?.constructor !== Object) throw new Error("The other fields must be a JSON object.");
  return fields;
}

form.onsubmit = (event) => event.preventDefault();
keepForm(form);
