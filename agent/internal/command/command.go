// Package command tells what a command line does, in words that hold none of its
// arguments: a program, a script's or module's name, and well-known subcommands.
package command

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/sandprof/sandprof/window"
)

// Agent is the name of the agent's own program.
const Agent = "sandprof-agent"

// Command is what is kept of a command line.
type Command struct {
	// Name is like "git clone", "python3 -m pytest" or "node build.js".
	Name string
	// Wraps means that it only starts other commands, or is the agent itself.
	Wraps bool
	// Install is like "pip install" if it installs dependencies.
	Install string
	// Snapshot is set if it takes or restores a checkpoint.
	Snapshot window.Kind
}

const (
	shells       = "sh bash dash ash zsh ksh"
	interpreters = shells + " python pypy node nodejs ruby perl php"
	wrappers     = "env timeout nohup nice ionice setsid stdbuf sudo doas su runuser gosu chroot taskset flock time " +
		"tini dumb-init busybox " + Agent
	scriptEndings = ".py .js .mjs .cjs .ts .sh .rb .pl .php"
)

// tool is a program with subcommands, which are one or two words.
type tool struct{ programs, installs, others string }

var tools = [...]tool{
	{"pip pipx", "install", "uninstall download wheel freeze list show check run"},
	{"uv", "pip+install pip+sync sync add tool+install", "run venv lock build pip+compile"},
	{"poetry pdm pipenv pixi", "install sync add", "run lock build"},
	{"conda mamba micromamba", "install create env+create env+update", "run"},
	{"npm pnpm yarn bun", "install i ci add", "run test build exec start"},
	{"apt apt-get aptitude dnf microdnf yum zypper", "install", "update upgrade remove"},
	{"apk", "add", "update del"},
	{"gem bundle composer", "install", "exec update"},
	{"go", "get install mod+download", "build test run vet generate mod+tidy"},
	{"cargo", "install fetch", "build test run check clippy"},
	{"git", "", "clone fetch pull push checkout switch add commit diff status log apply stash reset merge rebase grep"},
	{"docker podman", "", "build run pull exec checkpoint"},
	{"criu", "", "dump pre-dump restore"},
}

func has(list, word string) bool {
	for entry := range strings.SplitSeq(list, " ") {
		if entry == word {
			return word != ""
		}
	}
	return false
}

// family drops the version from a name such as python3.12 or pip3.
func family(program string) string {
	if strings.HasPrefix(program, "python") {
		program = strings.TrimSuffix(program, "t")
	}
	return strings.TrimRight(program, "0123456789.")
}

func toolOf(program string) *tool {
	at := slices.IndexFunc(tools[:], func(t tool) bool { return has(t.programs, program) })
	if at < 0 {
		return nil
	}
	return &tools[at]
}

// MayMatter reports whether a program could be installing or checkpointing, and so is worth reading.
func MayMatter(program string) bool {
	name := family(program)
	return toolOf(name) != nil && name != "git" || has(interpreters, name) && !has(shells, name)
}

// OnlyMarks reports whether a command line is a shell that was started just to
// make one mark, as by system(3). The mark is then meant for the shell's caller.
func OnlyMarks(args []string) bool {
	if len(args) < 3 || !has(shells, path.Base(args[0])) || !has("-c -ec -lc", args[1]) {
		return false
	}
	script := strings.NewReplacer(">&", "", "&>", "", "|| true", "", "|| :", "").Replace(strings.Trim(args[2], " \n;"))
	quote := rune(0)
	for _, r := range script {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		case strings.ContainsRune(";&|\n", r):
			return false
		}
	}
	return slices.Contains(strings.Fields(script), "mark")
}

// Read describes a command line, whose executable the kernel calls program.
func Read(program string, args []string) Command {
	if len(args) > 0 && len(strings.Join(args[1:], "")) == 0 {
		args = strings.Fields(args[0]) // a title, as npm gives itself
	}
	c := Command{Name: program, Wraps: has(wrappers, program)}
	if len(args) == 0 {
		c.Wraps = c.Wraps || has(shells, program)
		return c
	}
	invoked, rest := family(path.Base(args[0])), args[1:]
	if program == "busybox" && invoked != program {
		return Read(path.Base(args[0]), args)
	}
	// The script may itself be an interpreter, as a version manager's shim is.
	for has(interpreters, invoked) {
		invoked, rest = c.readScript(invoked, rest)
	}
	if t := toolOf(invoked); t != nil {
		c.readSubcommand(t, invoked, rest)
	}
	return c
}

// readScript returns the program that an interpreter stands for, and its arguments.
func (c *Command) readScript(interpreter string, args []string) (program string, rest []string) {
	isShell := has(shells, interpreter)
	for i, arg := range args {
		isFlag := strings.HasPrefix(arg, "-")
		switch script := path.Base(arg); {
		case isFlag && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c") && (isShell || strings.HasSuffix(arg, "c")):
			c.Wraps = isShell
			return "", nil
		case arg == "-m" && !isShell && i+1 < len(args) && isWord(args[i+1]):
			c.Name += " -m " + args[i+1]
			return args[i+1], args[i+2:]
		case !isShell && (arg == "-e" || arg == "-p" || arg == "-" || arg == "--eval"):
			return "", nil
		case isFlag:
		case script == c.Name || toolOf(family(script)) != nil:
			// The kernel names a process after the script that it was started as.
			c.Name = script
			return family(script), args[i+1:]
		case has(scriptEndings, path.Ext(script)) && isWord(script):
			if manager := strings.TrimSuffix(strings.TrimSuffix(script, path.Ext(script)), "-cli"); has("npm pnpm yarn", manager) {
				c.Name = manager
				return manager, args[i+1:]
			}
			c.Name += " " + script
			return "", nil
		case i == 0 || !strings.HasPrefix(args[i-1], "-"):
			return "", nil // a script that is not known by its name
		}
	}
	// A shell that reads commands from its input starts each of them as a step.
	c.Wraps = isShell
	return "", nil
}

func isWord(text string) bool {
	const longest = 48
	return len(text) <= longest && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
}

// readSubcommand looks only at the first few words that are not flags; those before it may be flags' values.
func (c *Command) readSubcommand(t *tool, program string, args []string) {
	const deepest = 3
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if len(words) == 0 && program == "yarn" && !slices.ContainsFunc(args, func(arg string) bool { return has("-v --version -h --help", arg) }) {
		words = []string{"install"}
	}
	for i, word := range words[:min(len(words), deepest)] {
		pair := ""
		if i+1 < len(words) {
			pair = word + "+" + words[i+1]
		}
		for _, known := range [...]string{pair, word} {
			installs := has(t.installs, known)
			if !installs && !has(t.others, known) {
				continue
			}
			subcommand := strings.ReplaceAll(known, "+", " ")
			if c.Name += " " + subcommand; installs {
				c.Install = program + " " + cmp.Or(map[string]string{"i": "install"}[subcommand], subcommand)
			}
			if program == "criu" {
				c.Snapshot = window.KindCheckpoint
				if known == "restore" {
					c.Snapshot = window.KindRestore
				}
			}
			return
		}
	}
}
