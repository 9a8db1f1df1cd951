// A request as a command for a POSIX shell.

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const hereDocument = (body) => `<<'JSON'\n${JSON.stringify(body, null, 2)}\nJSON\n`;

/** The key is left to a variable. The body goes by standard input, as an argument may have only 128 KB. */
export function asCurl(path, body, needsKey) {
  const command = [
    `curl -N ${quoted(new URL(path, document.baseURI).href)}`,
    ...(needsKey ? ['-H "Authorization: Bearer ${KEY:?Set KEY to your API key first}"'] : []),
    ...(body ? [`-H 'Content-Type: application/json' --data-binary @- ${hereDocument(body)}`] : []),
  ];
  return command.join(" \\\n  ");
}
