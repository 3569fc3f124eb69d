// Puts chdb, a current ClickHouse engine without a server, behind as much of the HTTP interface as the store uses.
// Usage: node chdb.cjs PACKAGE DATA HOST PORT
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");

const [library, data, host, port] = process.argv.slice(2);
const session = new (require(library).Session)(data);
// The other parameters of a URL are settings.
const ofHTTP = ["database", "query", "default_format", "wait_end_of_query"];

/**
 * @param {URLSearchParams} settings
 * @param {Buffer} body
 * @returns {Promise<Uint8Array>}
 */
async function run(settings, body) {
  session.query(`USE \`${settings.get("database") ?? "default"}\``);
  const changes = [...settings].filter(([name]) => !ofHTTP.includes(name)).map(([name, value]) => `${name} = '${value}'`);
  if (changes.length > 0) session.query(`SET ${changes.join(", ")}`);
  let sql = body.toString();
  const insert = settings.get("query");
  if (insert) {
    const file = path.join(data, "rows");
    fs.writeFileSync(file, body);
    sql = insert.replace(/FORMAT RowBinary$/, `FROM INFILE '${file}' $&`);
  }
  return (await session.queryAsync(sql, { format: settings.get("default_format") ?? "TabSeparated" })).bytes();
}

// The session takes one statement at a time.
let turn = Promise.resolve();
http
  .createServer(async (request, response) => {
    const chunks = await request.toArray().catch(() => null);
    if (!chunks) return;
    turn = turn
      .then(() => run(new URL(request.url ?? "", "http://server").searchParams, Buffer.concat(chunks)))
      .then(
        (answer) => void response.end(answer),
        (error) => void response.writeHead(500).end(error.message),
      );
  })
  .listen(Number(port), host, () => console.log("listening"));
