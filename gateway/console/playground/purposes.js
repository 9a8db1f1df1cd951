// Which models suit which view. /v1/models calls them all `chat`, so Vertex's name for the model must tell.

const named = (pattern) => (model) => model.kind === "chat" && pattern.test(model.upstream_model);

export const draws = named(/-image|nano-banana/);
export const speaks = named(/-tts/);
export const transcribes = (model) => named(/^gemini/)(model) && !draws(model) && !speaks(model);
