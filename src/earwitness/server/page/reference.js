// The API's reference, drawn from its OpenAPI description.

import { html } from "./elements.js";

const { paths, components } = await (await fetch("openapi.json")).json();

const prose = (text = "") => text.split("`").map((part, n) => (n % 2 ? html("code", {}, part) : part));
const either = (choices) => choices.map((choice, n) => [n && " | ", choice]);

function typeOf(schema) {
  const name = schema.$ref?.split("/").at(-1);
  if (name) return html("a", { href: `#${name}` }, name);
  if (schema.anyOf) return either(schema.anyOf.map(typeOf));
  if (schema.enum || schema.const) return either((schema.enum ?? [schema.const]).map((v) => JSON.stringify(v)));
  if (schema.items) return ["list of ", typeOf(schema.items)];
  return schema.contentMediaType ? "file" : schema.type;
}

function table(headings, rows) {
  const row = (cells, tag) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row(headings, "th"), rows.map((cells) => row(cells, "td")));
}

function fields({ properties, required = [] }, isForm) {
  const rows = Object.entries(properties).map(([name, schema]) => [
    html("code", {}, name),
    typeOf(schema),
    [
      prose(schema.description),
      isForm && !required.includes(name) && (typeof schema.default === "number" ? ` ${schema.default} by default.` : " Optional."),
    ],
  ]);
  return table(["Field", "Type", "Meaning"], rows);
}

function operation(path, method, { description, requestBody, responses, security, "x-curl": example }) {
  const form = requestBody?.content["multipart/form-data"].schema;
  const command = [
    "curl",
    security ? '-H "Authorization: Bearer $EARWITNESS_TOKEN"' : [],
    example ?? [],
    new URL(`.${path}`, location).href,
  ];
  const answers = Object.entries(responses).map(([status, answer]) => {
    const [[type, { schema }]] = Object.entries(answer.content);
    return [status, schema?.$ref || schema?.anyOf || schema?.items ? typeOf(schema) : type, answer.description];
  });
  return html(
    "section",
    { class: "card" },
    html("h2", {}, html("code", {}, `${method.toUpperCase()} ${path}`)),
    html("p", {}, prose(description)),
    html("pre", {}, command.flat().join(" ")),
    form && fields(form, true),
    table(["Status", "Body", "Meaning"], answers),
  );
}

document.querySelector("main").append(
  ...Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, described]) => operation(path, method, described)),
  ),
  ...Object.entries(components.schemas).map(([name, schema]) =>
    html("section", { class: "card", id: name }, html("h2", {}, name), fields(schema, false)),
  ),
);
