package settings

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

const plainFile = `# profiling
out = /var/données #1
max-disk = 512MiB
export = file
export = stdout
label = team=ml
label = note="it's a, b"
quiet = true
json = true
`

var spellings = map[string]string{
	"plain": plainFile,
	"TOML": `[sandprof]
out = "/var/donn\u00e9es"   # comment
max_disk = '512 MiB'
export = [
  "file",  # first
  "stdout",
]
label = { team = "ml", "note" = "it's a, b" }
quiet = true`,
	"YAML": `---
out: /var/données
max_disk: 512Mi
rate: ~
pid:
export:
- file
- "stdout"
label:
  team: ml
  note: it's a, b
quiet: yes`,
	"TOML tables":         "out = '/var/données'\nmax_disk = '512 MiB'\nexport = ['file', 'stdout']\nquiet = true\nlabel.team = 'ml'\n\n[label]\nnote = \"it's a, b\"",
	"YAML under its name": "sandprof:\n  out: /var/données\n  max-disk: 512Mi\n  export: [file, stdout]\n  label:\n    team: ml\n    note: it's a, b\n  quiet: yes",
	"JSON": `{"out": "\/var\/donn\u00e9es", "max_disk": 536870912, "rate": null, "export": ["file", "stdout"], "header": [],
"label": {"team": "ml", "note": "it's a, b"}, "quiet": true}`,
	"untidy JSON": "```json\n// ours\n{\n\"out\": \" /var/données \",\n\"max-disk\": \"512 MiB\",\n\"export\": \"file, stdout\",\n" +
		"\"label\": [\"team=ml\", {\"note\": \"it's a, b\"},],\n\"quiet\": \"yes\",\n}\n```",
	"shell": `export SANDPROF_OUT="/var/données"
SANDPROF_MAX_DISK=512m
export SANDPROF_EXPORT=file,stdout
SANDPROF_LABEL="team=ml,note=\"it's a, b\""
SANDPROF_QUIET=1`,
	"untidy": "```ini\n; comment\n// comment\n  --Out\t=\t“/var/données”  \n\nMax Disk\u00a0= 512 mib ; comment\nexport = FILE stdout\n" +
		"label = ['team=ml', \"note=it's a, b\"]\nquiet: On\nquiet: On",
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, code := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, code)
	}
	return string(data)
}

func TestEverySpellingOfAFileMeansTheSame(t *testing.T) {
	for name, text := range spellings {
		t.Run(name, func(t *testing.T) {
			windows := strings.ReplaceAll(text, "\n", "\r\n")
			for _, saved := range []string{
				text, "\ufeff" + windows, strings.ReplaceAll(text, "\n", "\r"),
				inUTF16("\ufeff"+windows, binary.LittleEndian), inUTF16("\ufeff"+text, binary.BigEndian), inUTF16(text, binary.LittleEndian),
			} {
				call{file: saved}.gives(t, "export=file, stdout|max-disk=512 MiB|out=/var/données|quiet=true|map[note:it's a, b team:ml]")
			}
		})
	}
}

func TestValuesKeepWhatOnlyLooksLikeSyntax(t *testing.T) {
	for file, want := range map[string]string{
		"out = /tmp/a#b;c":                "out=/tmp/a#b;c",
		`out = "a # b"`:                   "out=a # b",
		"out = bob's, and=more: x":        "out=bob's, and=more: x",
		`out = "C:\dir"`:                  `out=C:\dir`,
		"label = url=http://h:1/?a=b":     "map[url:http://h:1/?a=b]",
		`{"out": "\ud83d\udd27 a,} # b"}`: "out=🔧 a,} # b",
		"label = k8s:app=web":             "map[k8s:app:web]",
		"# caf\xe9 in Latin-1\nout = x":   "out=x",
	} {
		call{file: file}.gives(t, want)
	}
}

func TestMistakesInAFileNameTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"\n# x\nmax_dsk = 1g":        `conf:3: unknown key "max-dsk"; did you mean "max-disk"?`,
		"jsno = true":                `conf:1: unknown key "jsno"; did you mean "json"?`,
		"labels = a=b":               `conf:1: unknown key "labels"; did you mean "label"?`,
		"colour = red":               `conf:1: unknown key "colour"; the keys are the flags that --help lists`,
		"out /tmp":                   "conf:1: the line is not of the form key = value",
		"[agent]":                    `conf:1: the file has no sections; remove "[agent]"`,
		"rate = 1\nrate = 2":         "conf:2: rate already has another value on line 1",
		"out = [a, b]":               "conf:1: out: takes one value, not a list",
		"out:\n  - a":                "conf:1: out: takes one value, not a list",
		"export = [file\nrate=1":     "conf:1: the [ after export is never closed",
		`out = "/tmp`:                "conf:1: out: a quote is never closed",
		`out = "a" b`:                "conf:1: out: text follows the closing quote",
		"out = caf\xe9":              "conf:1: out: the value is not UTF-8; save the file as UTF-8",
		"{\n\"out\": [\"a\"]}":       "conf:2: out: takes one value, not a list",
		`{"out": "a"`:                "conf:1: not valid JSON: the object is never closed",
		`{"out": "a"} {"rate": 1}`:   "conf:1: not valid JSON: text follows the object",
		`{"label": {"a": {"b": 1}}}`: "conf:1: not valid JSON: label is nested too deeply",
		"config = other":             "conf:1: a config file cannot name another",
		"\r\nmax-disk = 1,500 M":     `conf:2: max-disk: "1,500 M" is ambiguous: write 1500 or 1.500`,
	} {
		call{file: file}.fails(t, want)
	}
}

func FuzzFile(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := (call{file: text}).parse(t); err != nil && (Status(err) != 2 || strings.ContainsAny(err.Error(), "\n\r\x1b")) {
			t.Errorf("not a one-line mistake: %q", err)
		}
	})
}
