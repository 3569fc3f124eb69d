package agent

import (
	"os"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/stacks"
	"github.com/sandprof/sandprof/agent/internal/stacks/node"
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

func checkNode(Config) []check { return nil }
