package settings

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// call is a command like the agent's, with what it is given.
type call struct {
	args    string
	env     map[string]string
	file    string
	options Options
}

// parse returns the settings that differ from their defaults, then the other arguments.
func (c call) parse(t *testing.T) (string, error) {
	var (
		flags   = flag.NewFlagSet("test", flag.ContinueOnError)
		maxDisk = int64(64 << 20)
		exports = []string{"file"}
		idle    time.Duration
		rate    float64
		budget  float64
		labels  map[string]string
	)
	flags.String("out", "", "keep windows in `DIR`")
	flags.Int("pid", 0, "watch `PID`")
	flags.Bool("quiet", false, "print nothing"+strings.Repeat(" at all", 12))
	SizeVar(flags, &maxDisk, "max-disk", 1<<20, "use at most `SIZE`")
	DurationVar(flags, &idle, "idle-window", time.Second, "paused after `DURATION`")
	RateVar(flags, &rate, "rate", 1, 1000, "sample at `HZ`")
	ShareVar(flags, &budget, "cpu-budget", 0.001, "use at most `SHARE`")
	ListVar(flags, &exports, "export", []string{"file", "stdout", "stderr"}, "send to `NAME`")
	LabelsVar(flags, &labels, "label", "add `K=V`")

	dir := t.TempDir()
	c.options.Getenv = func(name string) string { return c.env[name] }
	c.options.File = filepath.Join(dir, "conf")
	if c.file != "" {
		if err := os.WriteFile(c.options.File, []byte(c.file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rest, err := Parse(flags, strings.Fields(c.args), c.options)
	if mistake, ok := errors.AsType[*Error](err); ok {
		mistake.message = strings.ReplaceAll(mistake.message, dir+"/", "")
	}
	var got []string
	flags.VisitAll(func(f *flag.Flag) {
		if f.Value.String() != f.DefValue && f.Name != configFlag {
			got = append(got, f.Name+"="+f.Value.String())
		}
	})
	if labels != nil {
		got = append(got, fmt.Sprint(labels))
	}
	return strings.Join(append(got, rest...), "|"), err
}

func (c call) gives(t *testing.T, want string) {
	t.Helper()
	if got, err := c.parse(t); err != nil || got != want {
		t.Errorf("%q, %v, file %q:\n got %s, %v\nwant %s", c.args, c.env, c.file, got, err, want)
	}
}

func (c call) fails(t *testing.T, want string) {
	t.Helper()
	if _, err := c.parse(t); Status(err) != 2 || err.Error() != want {
		t.Errorf("%q, %v, file %q:\n got %v (status %d)\nwant %s", c.args, c.env, c.file, err, Status(err), want)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	c := call{file: "out = file\nrate = 1\nmax-disk = 2m\nexport = file, stdout\nlabel = a=file, b=file, c=file\nquiet = yes"}
	c.gives(t, "export=file, stdout|max-disk=2.00 MiB|out=file|quiet=true|rate=1 Hz|map[a:file b:file c:file]")
	c.env = map[string]string{
		"SANDPROF_OUT": "env", "SANDPROF_MAX_DISK": "3m", "SANDPROF_RATE": "", "SANDPROF_QUIET": "0",
		"SANDPROF_EXPORT": "stderr,stdout", "SANDPROF_LABEL": `a=env,b="env, too"`,
	}
	c.gives(t, "export=stderr, stdout|max-disk=3.00 MiB|out=env|rate=1 Hz|map[a:env b:env, too c:file]")
	c.args = "--out flag --export stdout --export=file --label a=x,y=z"
	c.gives(t, "export=stdout, file|max-disk=3.00 MiB|out=flag|rate=1 Hz|map[a:x,y=z b:env, too c:file]")
}

func TestAFlagOverridesABadValue(t *testing.T) {
	call{args: "--rate 5", env: map[string]string{"SANDPROF_RATE": "fast"}}.gives(t, "rate=5 Hz")
}

func TestWhichFileIsRead(t *testing.T) {
	other := filepath.Join(t.TempDir(), "other")
	if err := os.WriteFile(other, []byte("out = other"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := call{file: "out = default", env: map[string]string{"SANDPROF_CONFIG": other}}
	c.gives(t, "out=other")
	c.args = "--config " + os.DevNull
	c.gives(t, "")
	call{args: "--config /no/such"}.fails(t, "config file /no/such: no such file or directory")
	call{args: "--config /"}.fails(t, "config file /: is a directory")
	call{args: "--config /dev/zero"}.fails(t, "config file /dev/zero: larger than 256 KiB")
}

func TestWhereFlagsEnd(t *testing.T) {
	call{args: "--quiet ls --out x --help"}.gives(t, "quiet=true|ls|--out|x|--help")
	call{args: "-pid 010 -- --quiet --"}.gives(t, "pid=10|--quiet|--")
	host := Options{Interspersed: true, Short: map[string]string{"o": "out"}}
	call{args: "a --quiet - -o - --max_disk=1g -- --rate", env: map[string]string{"SANDPROF_OUT": "env"}, options: host}.
		gives(t, "max-disk=1.00 GiB|out=-|quiet=true|a|-|--rate")
}

func TestMistakesGetOneLine(t *testing.T) {
	for args, want := range map[string]string{
		"-max-dsik 1g":     "unknown flag --max-dsik; did you mean --max-disk?",
		"--output x":       "unknown flag --output; did you mean --out?",
		"--frob\x1bnicate": `unknown flag --frob\x1bnicate; --help lists the flags`,
		"-x":               "unknown flag -x; --help lists the flags",
		"--out":            "--out needs a value: --out DIR",
		"--out -- ls":      "--out needs a value: --out DIR",
		"--max-disk 512":   `--max-disk: "512" is 512 B, and the least is 1.00 MiB`,
		"--idle-window 30": `--idle-window: "30" needs a unit: write 30s or 30m, for example`,
		"--rate 5kHz":      `--rate: "5kHz" is 5000 Hz, and the most is 1000 Hz`,
		"--cpu-budget 2":   `--cpu-budget: "2" is ambiguous: write 2% for a percentage`,
		"--pid me":         `--pid: "me" is not a whole number`,
		"--quiet=maybe":    `--quiet: "maybe" is neither true nor false`,
		"--export s3":      `--export: "s3" is not one of file, stdout, stderr`,
		"--export=":        `--export: "" is not one of file, stdout, stderr`,
		"--label team":     `--label: "team" is not of the form KEY=VALUE`,
	} {
		call{args: args}.fails(t, want)
	}
	call{env: map[string]string{"SANDPROF_MAX_DISK": "lots"}}.fails(t, `SANDPROF_MAX_DISK: "lots" is not a size such as 512MiB or 2 GB`)
	call{env: map[string]string{"SANDPROF_EXPORT": "[file"}}.fails(t, "SANDPROF_EXPORT: the [ is never closed")
}

func TestHelp(t *testing.T) {
	var out strings.Builder
	_, err := call{args: "--help", file: "broken", options: Options{
		Usage: "Usage: test", Examples: []string{"test --quiet"}, Help: &out, Short: map[string]string{"o": "out"}, FlagsOnly: []string{"pid", "rate"},
	}}.parse(t)
	if !errors.Is(err, flag.ErrHelp) || Status(err) != 0 || Status(io.EOF) != 1 {
		t.Errorf("error %v has status %d", err, Status(err))
	}
	const want = `Usage: test

Flags:
  --config FILE           read settings from FILE (default /etc/sandprof.conf, if present)
  --cpu-budget SHARE      use at most SHARE
  --export NAME           send to NAME (default file)
  --idle-window DURATION  paused after DURATION
  --label K=V             add K=V
  --max-disk SIZE         use at most SIZE (default 64 MiB)
  -o, --out DIR           keep windows in DIR
  --pid PID               watch PID
  --quiet                 print nothing at all at all at all at all at all at all at all
                          at all at all at all at all at all
  --rate HZ               sample at HZ

Each flag is also a variable and a config file key, as in
SANDPROF_IDLE_WINDOW and idle-window.
These are flags only: --pid, --rate.

Examples:
  test --quiet
`
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}
