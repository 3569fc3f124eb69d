package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sandprof/sandprof/internal/rig"
)

func TestEveryCommandHasExamplesAVersionAndCompletion(t *testing.T) {
	for _, program := range []string{"sandprof", "sandprof-agent"} {
		ask := func(args ...string) string {
			output, err := exec.Command(filepath.Join(rig.Bin(t), program), args...).CombinedOutput()
			if err != nil {
				t.Errorf("%s %q: %v\n%s", program, args, err, output)
			}
			return string(output)
		}
		commands := regexp.MustCompile(`(?m)^  ([a-z-]+)  +[a-z]`).FindAllStringSubmatch(ask("--help"), -1)
		if len(commands) < 7 {
			t.Errorf("%s lists %q", program, commands)
		}
		for _, match := range commands {
			command := match[1]
			help, offered := ask(command, "--help"), ask("--complete", command, "--")
			if _, examples, _ := strings.Cut(help, "\nExamples:\n"); !strings.Contains(examples, program+" "+command) {
				t.Errorf("%s %s has no example", program, command)
			}
			if ask(command, "--version") != ask("--version") || !strings.Contains(ask("--complete", ""), "\n"+command+"\t") {
				t.Errorf("%s %s has no version, or is not offered", program, command)
			}
			flags := regexp.MustCompile(`(?m)^  (?:-., )?(--[a-z0-9-]+)`).FindAllStringSubmatch(help, -1)
			for _, flag := range flags {
				if !strings.Contains(offered, "\n"+flag[1]+"\t") {
					t.Errorf("%s %s does not offer %s", program, command, flag[1])
				}
			}
			if want := len(flags) + 1; strings.Count(offered, "\n--") != want {
				t.Errorf("%s %s offers other than its %d flags:\n%s", program, command, want, offered)
			}
		}
	}
}

// TestShellsComplete presses Tab in each shell, with the scripts where make install puts them, and as help says to load them.
func TestShellsComplete(t *testing.T) {
	prefix := t.TempDir()
	must(t, rig.Build(rig.Bin(t), "install-completions", "PREFIX="+prefix))
	for name, shell := range map[string]struct {
		argv  []string
		setup string
	}{
		"bash, sourced":   {[]string{"bash", "--norc"}, "source <(sandprof completion bash)"},
		"bash, installed": {[]string{"bash", "--norc"}, "source /usr/share/bash-completion/bash_completion"},
		"zsh, sourced":    {[]string{"zsh", "-f"}, "bindkey -e; autoload compinit; compinit -uD; source <(sandprof completion zsh)"},
		"zsh, installed":  {[]string{"zsh", "-f"}, "bindkey -e; fpath+=" + prefix + "/share/zsh/site-functions; autoload compinit; compinit -uD"},
		"fish, sourced":   {[]string{"fish", "--no-config"}, "sandprof completion fish | source"},
		"fish, installed": {[]string{"fish"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(strings.TrimPrefix(shell.setup, "source ")); err != nil && name == "bash, installed" {
				rig.Missing(t, "bash-completion")
			}
			home := t.TempDir()
			// With this folder in place, fish does not start to read every manual page.
			must(t, os.MkdirAll(home+"/.local/share/fish/generated_completions", 0o755))
			must(t, os.Mkdir(home+"/profile", 0o755))
			must(t, os.WriteFile(home+"/protocol one.log", nil, 0o644))
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			cmd := exec.CommandContext(ctx, rig.Need(t, shell.argv[0]), shell.argv[1:]...)
			cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "TERM=xterm", "PATH=" + rig.Bin(t) + ":/usr/bin:/bin", "XDG_DATA_DIRS=" + prefix + "/share"}
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 200})
			must(t, err)
			defer func() { cancel(); _ = cmd.Wait(); terminal.Close() }()
			pressTab(t, terminal, shell.setup)
		})
	}
}

func pressTab(t *testing.T, terminal *os.File, setup string) {
	screen, printed := bufio.NewScanner(terminal), regexp.MustCompile(`<<(.*)>>`)
	// A line is not run but printed, each word with a bar after it.
	enter := func(keys string) string {
		_, err := fmt.Fprintf(terminal, "%s\x01printf '%%s|' '<' \x05 | sed 's/^<|/<\\x3c/; s/$/>\\x3e\\n/'\n", keys)
		must(t, err)
		for screen.Scan() {
			if match := printed.FindStringSubmatch(screen.Text()); match != nil {
				return match[1]
			}
		}
		t.Fatalf("the shell ended after %q", keys)
		return ""
	}
	_, err := fmt.Fprintln(terminal, setup)
	must(t, err)
	for keys, want := range map[string]string{
		"sandprof flame\t":                          "sandprof|flamegraph|",
		"sandprof help imp\t":                       "sandprof|help|import|",
		"sandprof report --js\t":                    "sandprof|report|--json|",
		"sandprof report --json prot\t":             "sandprof|report|--json|protocol one.log|",
		"sandprof report --price verc\t":            "sandprof|report|--price|vercel|",
		"sandprof report --sandbox prot\t":          "sandprof|report|--sandbox|prot|",
		"sandprof flamegraph --format=spe\t":        "sandprof|flamegraph|--format=speedscope|",
		"sandprof flamegraph -o prot\t":             "sandprof|flamegraph|-o|protocol one.log|",
		"sandprof-agent run --out pro\t":            "sandprof-agent|run|--out|profile/|",
		"sandprof-agent run --id=a:b --export o\t":  "sandprof-agent|run|--id=a:b|--export|otlp|",
		"sandprof-agent run --quiet -- sha512s\t":   "sandprof-agent|run|--quiet|--|sha512sum|",
		"sandprof-agent run ls --qui\t":             "sandprof-agent|run|ls|--qui|",
		"sandprof-agent mark b\tch\t":               "sandprof-agent|mark|begin|checkpoint|",
		"sandprof-agent mark run tool t -- sha51\t": "sandprof-agent|mark|run|tool|t|--|sha512sum|",
	} {
		// Some shells take back the slash of a folder.
		if got := enter(keys); got != want && got != strings.Replace(want, "/|", "|", 1) {
			t.Errorf("%q became %q, want %q", keys, got, want)
		}
	}
}
