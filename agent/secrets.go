package agent

import (
	"slices"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/supervise"
)

// isSecret reports whether an entry of the environment is for the agent's eyes alone.
// OTEL_* variables are not, since the workload may need them.
func isSecret(entry string) bool {
	switch name, value, _ := strings.Cut(entry, "="); name {
	case "SANDPROF_HEADER", "SANDPROF_TOKEN", "SANDPROF_PYROSCOPE_USER", "SANDPROF_PYROSCOPE_PASSWORD", "SANDPROF_PYROSCOPE_HEADER", orderVariable:
		return true
	case "SANDPROF_SERVE":
		return true // without its token it would stop a later run from starting
	case "SANDPROF_ENDPOINT", "SANDPROF_PYROSCOPE", "SANDPROF_PROXY":
		return holdsCredentials(value)
	}
	return false
}

func holdsCredentials(url string) bool {
	return strings.ContainsAny(url, "@?") && !strings.HasPrefix(url, "unix:")
}

func withoutSecrets(env []string) []string { return slices.DeleteFunc(slices.Clone(env), isSecret) }

// conceal takes the secrets out of what /proc shows of this process: its environment, and its arguments before the last few.
func (c *Config) conceal(lastArguments int) {
	secrets := slices.Concat(c.Headers, c.PyroscopeHeaders, []string{c.Token, c.PyroscopePassword})
	for _, url := range []string{c.Endpoint, c.Pyroscope, c.Proxy} {
		if holdsCredentials(url) {
			secrets = append(secrets, url)
		}
	}
	supervise.Conceal(secrets, lastArguments, isSecret)
}
