package stdout

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/sandprof/sandprof/internal/windowtest"
)

// sampleLog has records of one piece and of several, between a workload's lines.
func sampleLog(t testing.TB) (lines writes, records []string) {
	agent := windowtest.NewAgent(t, 1)
	for _, w := range []windowtest.Stored{agent.Busy(150), agent.Idle(time.Second), agent.Busy(250), agent.Busy(1)} {
		lines = append(lines, "collected 3 items ✓ {sp1.tar.gz} for sandprof\nno newline")
		records = append(records, export(t, &lines, w)...)
	}
	return lines, records
}

// logSystem splits lines at width, and wraps each fragment. A whole one ends its line.
func logSystem(width int, wrap func(text string, whole bool) string) func(string) string {
	return func(log string) string {
		var out strings.Builder
		for line := range strings.Lines(log) {
			for line = strings.TrimSuffix(line, "\n"); len(line) > width; line = line[width:] {
				out.WriteString(wrap(line[:width], false) + "\n")
			}
			out.WriteString(wrap(line, true) + "\n")
		}
		return out.String()
	}
}

const stamp = "2026-03-01T10:00:00.123456789Z"

func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func docker(text string, whole bool) string {
	if whole {
		text += "\n"
	}
	other := asJSON(map[string]string{"log": strings.Repeat("x", 99), "stream": "stderr"})
	return asJSON(map[string]string{"log": text, "stream": "stdout", "time": stamp}) + "\n" + other
}

func cri(text string, whole bool) string {
	tag := map[bool]string{true: "F", false: "P"}[whole]
	return fmt.Sprintf("%s stdout %s %s\n%s stderr F %s", stamp, tag, text, stamp, strings.Repeat("x", 99))
}

// stampedPart is what docker logs -t prints. A NUL stands where the next part runs on.
func stampedPart(text string, whole bool) string {
	if whole {
		return stamp + " " + text
	}
	return "2026-03-01T11:00:00.123456789+01:00 " + text + "\x00"
}

func journaldBytes(text string, _ bool) string {
	var numbers []int
	for _, c := range []byte(text + "\r") {
		numbers = append(numbers, int(c))
	}
	return asJSON(map[string]any{"MESSAGE": numbers, "PRIORITY": "6"})
}

func formatted(format string) func(string, bool) string {
	return func(text string, _ bool) string { return fmt.Sprintf(format, text) }
}

func asUTF16(bigEndian int) func(string) string {
	return func(log string) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + log)) {
			out = append(out, byte(unit>>(8*bigEndian)), byte(unit>>(8-8*bigEndian)))
		}
		return string(out)
	}
}

func TestRecordsSurviveLogSystems(t *testing.T) {
	const unsplit = 1 << 30
	lines, records := sampleLog(t)
	replacing := func(old, with string) func(string) string {
		return func(log string) string { return strings.ReplaceAll(log, old, with) }
	}
	systems := map[string]func(string) string{
		"CRLF and a BOM": func(log string) string { return "\ufeff" + strings.ReplaceAll(log, "\n", "\r\n") },
		"CR alone":       replacing("\n", "\r"),
		"lines run on":   replacing("\n", ""),
		"grep's colours": replacing("sp1", "\x1b[01;31m\x1b[Ksp1\x1b[m\x1b[K"),
		"UTF-16 LE":      asUTF16(0),
		"UTF-16 BE":      asUTF16(1),
		"NUL padding":    func(log string) string { return strings.Repeat("\x00", 1e5) + log + "\x00\x00" },
		"repeated":       func(log string) string { return log[:len(log)/2] + log + log },
		"newest first": func(log string) string {
			l := strings.Split(log, "\n")
			slices.Reverse(l)
			return strings.Join(l, "\n")
		},
		"one JSON string":   func(log string) string { return asJSON(map[string]string{"stdout": log}) },
		"one enormous line": func(log string) string { return asJSON([]string{strings.Repeat("x", maxLine-2000), log}) },
		"CSV":               logSystem(unsplit, func(text string, _ bool) string { return `1,"` + strings.ReplaceAll(text, `"`, `""`) + `",x` }),
		"Docker twice":      func(log string) string { return logSystem(unsplit, docker)(logSystem(1000, docker)(log)) },
		"timestamps run on": func(log string) string {
			return strings.ReplaceAll(logSystem(1000, stampedPart)(log), "\x00\n", "")
		},
		"journalctl's colours": func(log string) string {
			return strings.ReplaceAll(logSystem(unsplit, journaldBytes)(log), "MESSAGE", "\x1b[0;32mMESSAGE\x1b[0m")
		},
		"CRI in Docker": func(log string) string { return logSystem(unsplit, docker)(logSystem(1000, cri)(log)) },
	}
	for name, wrap := range map[string]func(string, bool) string{
		"Docker": docker, "CRI": cri, "journald bytes": journaldBytes,
		"journald":        func(text string, _ bool) string { return asJSON(map[string]string{"MESSAGE": text}) },
		"syslog":          formatted("Mar  1 10:00:00 host job[12]: %s"),
		"timestamps":      formatted(stamp + " %s"),
		"compose":         formatted("\x1b[36mjob-1  |\x1b[0m %s"),
		"colours":         formatted("[job]\x1b[32m%s\x1b[0m"),
		"a terminal":      formatted("%s\r"),
		"noise in splits": formatted(stamp + " %s\n" + stamp + " test 7 passed"),
	} {
		for _, width := range []int{80, 1024, unsplit} {
			systems[fmt.Sprint(name, " at ", width)] = logSystem(width, wrap)
		}
	}
	for name, system := range systems {
		t.Run(name, func(t *testing.T) { checkLog(t, system(strings.Join(lines, "")), records, 0) })
	}
}

func TestALineMayBeSplitAnywhere(t *testing.T) {
	var lines writes
	records := export(t, &lines, windowtest.NewAgent(t, 1).Idle(time.Second))
	line := strings.TrimSpace(lines[0])
	for name, wrap := range map[string]func(string, bool) string{"Docker": docker, "CRI": cri, "timestamps": formatted(stamp + " %s")} {
		for at := range len(line) {
			log := wrap("workload"+line[:at], false) + "\n" + wrap(line[at:], true)
			if got, damaged := scanLog(log); !slices.Equal(got, records) || damaged != 0 {
				t.Errorf("%s, split at %d: %d records and %d damaged", name, at, len(got), damaged)
			}
		}
	}
}

func TestALostFragmentCostsOneRecord(t *testing.T) {
	lines, records := sampleLog(t)
	fragments := slices.Collect(strings.Lines(logSystem(1500, formatted(stamp+" %s"))(strings.Join(lines, ""))))
	losses := 0
	for i, fragment := range fragments {
		got, damaged := scanLog(strings.Join(slices.Delete(slices.Clone(fragments), i, i+1), ""))
		// A record of one line leaves no trace, and shows as a gap in its stream.
		wholeRecord := strings.Contains(fragment, ".1.1.")
		if lost := len(records) - len(got); lost > 1 || damaged != lost && !wholeRecord {
			t.Errorf("without fragment %d: %d lost and %d counted", i, lost, damaged)
		}
		losses += damaged
	}
	if losses < 5 {
		t.Errorf("only %d fragments mattered", losses)
	}
}

func TestARepeatMendsADamagedPiece(t *testing.T) {
	lines, records := sampleLog(t)
	log := strings.Join(lines, "")
	at := strings.Index(log, ".2.") + 100
	damaged := log[:at] + "AAAA" + log[at+4:]
	checkLog(t, damaged+damaged, records[1:], 1)
	checkLog(t, damaged+log, records, 0)
}

func FuzzScanner(f *testing.F) {
	var lines writes
	records := export(f, &lines, windowtest.NewAgent(f, 1).Idle(time.Second))
	f.Add(`{"log":"{\"sandprof\":\"sp1.AAAAAAAA.1.2.AA`, "\x1b[")
	f.Add(stamp+" stdout P sp1.", string(piece{"BBBBBBBB", 2, 3, []byte("x")}.appendToken(nil)))
	f.Fuzz(func(t *testing.T, before, after string) {
		if got, _ := scanLog(before + lines[0] + after); !slices.Contains(got, records[0]) {
			t.Error("the record was lost")
		}
	})
}
