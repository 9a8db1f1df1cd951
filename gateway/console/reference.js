// Renders /openapi.json.

import { asCurl } from "./shared/curl.js";
import { $, fill, h, table } from "./shared/dom.js";

const TONES = { get: "good", post: "accent", delete: "bad" };
const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

const api = await (await fetch("openapi.json")).json();

const withCode = (text) => text.split("`").map((piece, place) => (place % 2 ? h("code", piece) : piece));
const prose = (text) => (text ? text.split("\n\n").map((paragraph) => h("p", withCode(paragraph))) : []);
const nameOf = (schema) => schema.$ref?.split("/").pop();
const resolved = (schema) => api.components.schemas[nameOf(schema)] ?? schema;
const choices = (schema) => schema.anyOf ?? schema.oneOf;

function typeOf(given) {
  const schema = resolved(given);
  if (schema.properties) return nameOf(given) ?? "object";
  if (choices(schema)) return [...new Set(choices(schema).map(typeOf))].join(" | ");
  if ("const" in schema || schema.enum) return (schema.enum ?? [schema.const]).map((v) => JSON.stringify(v)).join(" | ");
  if (schema.type === "array") return `[${typeOf(schema.items ?? {})}]`;
  const bounds = Object.keys(BOUNDS).filter((name) => name in schema).map((name) => ` ${BOUNDS[name]} ${schema[name]}`);
  return (schema.type ?? "any") + bounds.join(",");
}

/** The objects that a value may be, or be a list of. */
function objectsIn(given) {
  const schema = resolved(given);
  if (schema.properties) return [given];
  return (choices(schema) ?? (schema.items ? [schema.items] : [])).flatMap(objectsIn);
}

function fields(given) {
  const objects = [...new Map(objectsIn(given).map((each) => [nameOf(each) ?? each, each])).values()];
  if (objects.length !== 1) return objects.map((each) => field(h("span", typeOf(each)), each));
  const { description, properties, required = [] } = resolved(objects[0]);
  const entries = Object.entries(properties).sort(([a], [b]) => required.includes(b) - required.includes(a));
  return [
    prose(description),
    entries.map(([name, schema]) => {
      const mark = required.includes(name) && h("span.badge.warn", "required");
      return field([h("b", name), " ", h("code.muted", typeOf(schema)), " ", mark], schema);
    }),
  ];
}

const shape = (schema) => (objectsIn(schema).length ? h("div", fields(schema)) : h("p", "A JSON object."));

function field(label, schema) {
  if (!objectsIn(schema).length) return h("div.field", label, prose(schema.description));
  return folded("details.field", label, () => [prose(schema.description), fields(schema)]);
}

/** Its content is made when it is first opened, as a schema may contain itself. */
function folded(selector, label, makeContent) {
  const details = h(selector, h("summary", label));
  details.addEventListener("toggle", () => details.append(h("div", makeContent())), { once: true });
  return details;
}

function operation({ method, path, summary, description, parameters, requestBody, responses, security }) {
  const badge = h(`span.badge.${TONES[method] ?? "warn"}`, method.toUpperCase());
  const bodies = requestBody?.content ?? {};
  const [body] = Object.values(bodies);
  const hasExample = body ? body.example : method === "get" && !path.includes("{");
  const { "application/json": reply, ...otherReplies } = responses[200].content ?? {};
  const inQuery = parameters.filter((parameter) => parameter.in === "query");
  return folded("details.row.operation", [badge, h("code", path), h("span.muted", withCode(summary))], () => [
    description !== summary && prose(description),
    !security.length && h("p", "It needs no key."),
    hasExample && [h("h4", "Example"), h("pre", asCurl(`.${path}`, body?.example, security.length).trim())],
    inQuery.length > 0 && [h("h4", "Query"), h("div", inQuery.map(({ name, schema }) => field(h("b", name), schema)))],
    body && [h("h4", "Body"), h("p", withCode(`As \`${Object.keys(bodies).join("` or `")}\`.`)), shape(body.schema)],
    h("h4", "Reply"),
    reply && shape(reply.schema),
    Object.keys(otherReplies).map((type) => h("p", reply ? "Or " : "", h("code", type))),
    h("h4", "Errors"),
    h("pre", JSON.stringify(responses.default.content["application/json"].example)),
  ]);
}

const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, rest]) => ({ method, path, ...rest })));
const headerColumns = [
  ["Header", ([name]) => h("code", name)],
  ["Meaning", ([, { description }]) => withCode(description)],
];
const base = new URL(".", document.baseURI).href.slice(0, -1);
const { model } = api.paths["/v1/chat/completions"].post.requestBody.content["application/json"].example;
const basics = [
  ["OpenAI's SDKs", ["Base URL ", h("code", `${base}/v1`)]],
  ["Anthropic's and Google's", ["Base URL ", h("code", base)]],
  ["Models", withCode(`Vertex's names, such as \`${model}\`, and your aliases. \`GET /v1/models\` lists them.`)],
];
fill(
  $("reference"),
  prose(api.info.description),
  h("dl.card.pairs", basics.map(([name, value]) => [h("dt", name), h("dd", value)])),
  [...Map.groupBy(operations, (each) => each.tags[0])].map(([tag, some]) =>
    h("section", h("h3", tag), h("div.card", some.map(operation)))),
  h("section", h("h3", "Reply headers"), h("div.card", table(headerColumns, Object.entries(api.components.headers)))),
);
