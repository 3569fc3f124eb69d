package command

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/window"
)

func TestRead(t *testing.T) {
	for line, want := range map[string]Command{
		"curl|curl -H SECRET https://host":                        {Name: "curl"},
		"git|git -C SECRET clone SECRET":                          {Name: "git clone"},
		"git|git SECRET":                                          {Name: "git"},
		"python3|python3 -u /app/train.py SECRET":                 {Name: "python3 train.py"},
		"python3|python3 -X dev -m pytest SECRET":                 {Name: "python3 -m pytest"},
		"python3|bash /shims/python3 -m venv SECRET":              {Name: "python3 -m venv"},
		"python3|python3 -c SECRET.py":                            {Name: "python3"},
		"python3|python3 - SECRET.py":                             {Name: "python3"},
		"python3|python3 tool SECRET.py":                          {Name: "python3"},
		"node|node -e SECRET.js":                                  {Name: "node"},
		"pytest|/venv/bin/python3.12 /venv/bin/pytest SECRET.py":  {Name: "pytest"},
		"bash|bash -e build.sh":                                   {Name: "bash build.sh"},
		"bash|bash -lc SECRET":                                    {Name: "bash", Wraps: true},
		"sh|sh":                                                   {Name: "sh", Wraps: true},
		"env|env KEY=SECRET make":                                 {Name: "env", Wraps: true},
		"busybox|ls SECRET":                                       {Name: "ls"},
		"pip3|/usr/bin/python3 /usr/bin/pip3 -q install SECRET":   {Name: "pip3 install", Install: "pip install"},
		"python3.13t|python3.13t -m pip install SECRET":           {Name: "python3.13t -m pip install", Install: "pip install"},
		"pip|/usr/bin/python3 /usr/bin/pip show install":          {Name: "pip show"},
		"uv|uv pip install SECRET":                                {Name: "uv pip install", Install: "uv pip install"},
		"uv|uv run pip install":                                   {Name: "uv run"},
		"node|node /usr/lib/node_modules/npm/bin/npm-cli.js i":    {Name: "npm i", Install: "npm install"},
		"node|node /usr/bin/npm ci":                               {Name: "npm ci", Install: "npm ci"},
		"yarn|yarn --frozen-lockfile":                             {Name: "yarn install", Install: "yarn install"},
		"apt-get|apt-get -y -o SECRET install SECRET":             {Name: "apt-get install", Install: "apt-get install"},
		"go|go mod download":                                      {Name: "go mod download", Install: "go mod download"},
		"criu|criu dump -t 1":                                     {Name: "criu dump", Snapshot: window.KindCheckpoint},
		"criu|criu restore":                                       {Name: "criu restore", Snapshot: window.KindRestore},
		"sandprof-agent|sandprof-agent mark begin tool SECRET.py": {Name: Agent, Wraps: true},
	} {
		program, words, _ := strings.Cut(line, "|")
		if got := Read(program, strings.Fields(words)); got != want {
			t.Errorf("%s is %+v, want %+v", line, got, want)
		}
		if (want.Install != "" || want.Snapshot != "") && !MayMatter(program) {
			t.Errorf("%s would not be read", program)
		}
	}
	// npm writes a title over its arguments.
	if got := Read("npm", []string{"npm install SECRET", "", ""}); got != (Command{Name: "npm install", Install: "npm install"}) {
		t.Errorf("a title is %+v", got)
	}
}

func TestAShellOnlyMarksIfThatIsItsOneCommand(t *testing.T) {
	for script, want := range map[string]bool{
		"sandprof-agent mark begin tool x":               true,
		`/bin/agent mark end tool "a | b" 2>&1 || true;`: true,
		"sandprof-agent mark begin tool x; make":         false,
		"sandprof-agent mark begin tool 'x' && make":     false,
		"sandprof-agent mark begin tool x\nmake":         false,
		". ./steps.sh":                                   false,
	} {
		if OnlyMarks([]string{"/bin/sh", "-c", script}) != want || OnlyMarks([]string{"python3", "-c", script}) {
			t.Errorf("%q should give %v", script, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("python3", "bash\x00/shims/python3\x00-m\x00pip\x00install\x00x")
	f.Add("busybox", "sh\x00-c\x00sandprof-agent mark event a 'b;'")
	f.Add("node", "npm ci")
	subcommands := []string{"install", "pip install", "pip sync", "sync", "add", "tool install", "create", "env create", "env update", "ci", "get", "mod download", "fetch"}
	f.Fuzz(func(t *testing.T, program, line string) {
		args := strings.Split(line, "\x00")
		OnlyMarks(args)
		got := Read(program, args)
		if _, subcommand, _ := strings.Cut(got.Install, " "); got.Install != "" && !slices.Contains(subcommands, subcommand) {
			t.Errorf("an argument is kept: %+v", got)
		}
	})
}
