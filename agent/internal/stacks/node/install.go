package node

import (
	_ "embed"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/hookdir"
)

// Variable holds Node's options.
const Variable = "NODE_OPTIONS"

const preloadName = "preload.cjs"

var (
	//go:embed hook/preload.cjs
	preloadText string
	//go:embed hook/thread.cjs
	threadText string
	//go:embed hook/sampler.cjs
	samplerText string
	//go:embed hook/report.cjs
	reportText string
	//go:embed hook/helper.cjs
	helperText string
	//go:embed hook/shared.cjs
	sharedText string
	//go:embed hook/interrupts.cjs
	interruptsText string
)

// Places returns where the hook may go, the most lasting first, since Node does not start without a file that it is
// to preload. /var/tmp outlives a reboot, and is seldom replaced in a child's mount namespace, as /dev/shm is.
func Places() []string { return []string{"/var/tmp", "/tmp", "/dev/shm", os.TempDir()} }

// Install returns a folder with the hook in it, in the first of some places that will have it.
func Install(places ...string) (folder string, err error) {
	// The dot keeps it from rm -rf /var/tmp/*. Old Nodes know no quoting.
	return hookdir.Hook{Title: "Node hook", Prefix: ".sandprof-node", Unfit: " \t\n\"\\", Files: []hookdir.File{
		{Name: preloadName, Text: preloadText}, {Name: "thread.cjs", Text: threadText}, {Name: "sampler.cjs", Text: samplerText},
		{Name: "report.cjs", Text: reportText}, {Name: "helper.cjs", Text: helperText}, {Name: "shared.cjs", Text: sharedText},
		{Name: "interrupts.cjs", Text: interruptsText},
	}}.Install(places...)
}

// Options returns the user's options with the hook in front, so that their own preloads are profiled.
func Options(folder, users string) string {
	ours := "--require " + path.Join(folder, preloadName)
	if strings.Contains(users, ours) {
		return users
	}
	return strings.TrimSuffix(ours+" "+users, " ")
}

// Forbids reports whether a command or options name Node's permission model or a policy, which may refuse the preload.
func Forbids(text string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(text, func(c rune) bool { return c != '-' && (c < 'a' || c > 'z') }), func(word string) bool {
		return word == "--permission" || word == "--experimental-permission" || word == "--experimental-policy"
	})
}
