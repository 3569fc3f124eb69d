// Profiles a command in a Vercel sandbox. The profile comes out on stdout, among the command's output.
// Usage: node examples/deploy/on_vercel.mjs COMMAND... > profile.log
import { readFile } from "node:fs/promises";
import process from "node:process";
import { Sandbox } from "@vercel/sandbox";

const AGENT = "/tmp/sandprof-agent";
const LIFETIME_MS = 300_000;

/**
 * @param {string[]} command
 * @returns {Promise<number>} the command's exit code
 */
async function main(command) {
  // Taken before the sandbox exists, so that it errs on the early side.
  const deadline = new Date(Date.now() + LIFETIME_MS).toISOString();
  const sandbox = await Sandbox.create({ timeout: LIFETIME_MS, persistent: false });
  try {
    await sandbox.writeFiles([{ path: AGENT, content: await readFile("bin/sandprof-agent"), mode: 0o755 }]);
    const { exitCode } = await sandbox.runCommand({
      cmd: AGENT,
      args: ["run", "--provider", "vercel", "--id", sandbox.name, "--export", "stdout", "--deadline", deadline, "--", ...command],
      stdout: process.stdout,
      stderr: process.stderr,
    });
    return exitCode;
  } finally {
    await sandbox.stop();
  }
}

process.exitCode = await main(process.argv.slice(2));
