package agent

import (
	"os"
	"os/exec"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/control"
	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/node"
	"github.com/sandprof/sandprof/internal/proc"
)

// nodeHookFolder installs the Node hook, or says why not. The supervisor and the sampler come to the same answer.
func nodeHookFolder(config Config) (folder, whyNot string) {
	if config.NoNodeHook {
		return "", "the Node hook is switched off"
	}
	folder, err := node.Install(node.Places()...)
	if err != nil {
		whyNot, _, _ = strings.Cut(err.Error(), "\n")
		return "", whyNot + "; set TMPDIR to one that can be written"
	}
	return folder, ""
}

// withNodeHook returns the environment for a command, with the Node hook added if it can be.
func withNodeHook(config Config, env, command []string) []string {
	users := os.Getenv(node.Variable)
	if node.Forbids(users + " " + strings.Join(command, " ")) {
		return env
	}
	folder, whyNot := nodeHookFolder(config)
	if whyNot != "" {
		return env
	}
	return withVariable(env, node.Variable, node.Options(folder, users))
}

func (g *ground) node() stacks.Runtime {
	if !g.wrapping {
		return node.Without(g.fs, "only sandprof-agent run can load the Node hook, which gives JavaScript stacks")
	}
	folder, whyNot := nodeHookFolder(g.config)
	if whyNot != "" {
		return node.Without(g.fs, whyNot)
	}
	runtime := node.Listen(g.fs, folder, g.address)
	g.closers = append(g.closers, runtime.Close)
	return runtime
}

func checkNode(config Config) []check {
	c := check{Name: "Node, through the hook"}
	folder, whyNot := nodeHookFolder(config)
	program, err := exec.LookPath("node")
	switch {
	case whyNot != "":
		c.Detail = whyNot
	case err != nil:
		c.Detail = "there is no node on the PATH to try"
	default:
		address := control.WellKnown + "/" + randomName()
		child := exec.Command(program)
		child.Env = withNodeHook(config, withVariable(withoutSecrets(os.Environ()), control.Variable, address), nil)
		runtime := node.Listen(proc.New("/proc"), folder, address)
		defer runtime.Close()
		c = checkOf(c.Name, program+" gave stacks and its heap, with the hook in "+folder, runtime.Try(child, probePatience))
	}
	return []check{c}
}
