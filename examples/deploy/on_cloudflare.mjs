// A Worker that profiles a command in a Cloudflare container, and answers with the output and the profile.
// Bind ProfiledSandbox as SANDBOX, with the Dockerfile beside this file as its container's image.
// Usage: curl https://WORKER/ | sandprof report -
/* global Response */
import { DurableObject } from "cloudflare:workers";

const AGENT = "/usr/local/bin/sandprof-agent";
const COMMAND = ["/usr/local/bin/python3", "-c", "sum(range(10**8))"];
const IDLE_SECONDS = 600;

export class ProfiledSandbox extends DurableObject {
  /**
   * @param {string[]} command
   * @returns {Promise<ExecOutput>} with the profile in stdout
   */
  async profile(command) {
    const { container } = this.ctx;
    if (!container) throw new Error("ProfiledSandbox has no container in the Wrangler configuration");
    if (!container.running) container.start({ entrypoint: ["sleep", "infinity"], enableInternet: false });
    await container.setInactivityTimeout(IDLE_SECONDS * 1000);

    // Named here, so as not to depend on exec passing on the variables of the container.
    const identity = ["--provider", "cloudflare", "--id", this.ctx.id.toString()];
    const delivery = ["--export", "stdout", "--idle-window", `${IDLE_SECONDS}s`];
    const run = await container.exec([AGENT, "run", ...identity, ...delivery, "--", ...command]);
    const { stdout, stderr, exitCode } = await run.output();
    return { stdout, stderr, exitCode };
  }
}

export default {
  /**
   * Anyone who can reach this Worker can start the container: put your own authentication first.
   * @param {Request} _request
   * @param {{ SANDBOX: DurableObjectNamespace<ProfiledSandbox> }} env
   */
  async fetch(_request, env) {
    const { stdout, exitCode } = await env.SANDBOX.getByName("example").profile(COMMAND);
    return new Response(stdout, { headers: { "X-Exit-Code": String(exitCode) } });
  },
};
