package window_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/sandprof/sandprof/internal/record"
	"github.com/sandprof/sandprof/internal/windowtest"
	"github.com/sandprof/sandprof/window"
)

func roundTrip(t testing.TB, w *window.Window) *window.Window {
	t.Helper()
	stored, err := window.Encode(w)
	if err != nil {
		t.Fatal(err)
	}
	decoded, err := window.Decode(stored)
	if err != nil {
		t.Fatalf("Decode refuses what Encode wrote: %v", err)
	}
	return decoded
}

// folded returns CPU by stack, with frames joined by semicolons.
func folded(w *window.Window) map[string]int64 {
	cpu := map[string]int64{}
	for _, sample := range w.Stacks.Sample {
		var names []string
		for _, frame := range window.AppendFrames(nil, sample) {
			names = append(names, frame.Function+frame.File)
		}
		cpu[strings.Join(names, ";")] += sample.Value[window.ValueCPU]
	}
	return cpu
}

// fill sets every field that is stored as JSON, so that one added later is tested too.
func fill(v reflect.Value, number int64, text string) {
	switch v.Kind() {
	case reflect.Pointer:
		if v.Type() != reflect.TypeFor[*profile.Profile]() {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), number, text)
		}
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, number, text)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), number, text)
	case reflect.Array:
		fill(v.Index(0), number, text)
	case reflect.Map:
		value := reflect.New(v.Type().Elem()).Elem()
		fill(value, number, text)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(text), value)
	case reflect.String:
		v.SetString(text)
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(number)
	default:
		v.SetUint(uint64(number))
	}
}

func filled(number int64, text string) *window.Window {
	w := &window.Window{}
	fill(reflect.ValueOf(w).Elem(), number, text)
	w.Arrival, w.Summed = window.Arrival{}, false // these are not stored
	return w
}

// eachLeaf visits every number and string that v reaches.
func eachLeaf(v reflect.Value, path string, visit func(path string, leaf reflect.Value)) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			eachLeaf(v.Elem(), path, visit)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			eachLeaf(v.Field(i), path+"."+v.Type().Field(i).Name, visit)
		}
	case reflect.Slice:
		for i := range v.Len() {
			eachLeaf(v.Index(i), path, visit)
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			visit(path+" key", key)
			eachLeaf(value, path, visit)
		}
	default:
		visit(path, v)
	}
}

func TestEveryFieldSurvives(t *testing.T) {
	w := filled(7, "计算<&>\x1b")
	w.Wall, w.Timeline[0].Wall = 14, 14 // room for two parts of 7
	if got := roundTrip(t, w); !reflect.DeepEqual(got, w) {
		t.Errorf("got  %+v\nwant %+v", got, w)
	}
}

func TestEveryFieldIsBounded(t *testing.T) {
	for _, number := range []int64{-1, math.MinInt64, math.MaxInt64} {
		text := strings.Repeat("é\xff", 3000)
		w := filled(number, text)
		eachLeaf(reflect.ValueOf(roundTrip(t, w)), "", func(path string, leaf reflect.Value) {
			if leaf.CanInt() && (leaf.Int() < 0 || leaf.Int() >= 1<<62) || leaf.CanUint() && leaf.Uint() >= 1<<62 ||
				leaf.Kind() == reflect.String && leaf.Len() > 1024 {
				t.Errorf("given %d, %s is out of bounds", number, path)
			}
		})
		untouched := filled(number, text)
		if untouched.ID = w.ID; !reflect.DeepEqual(w, untouched) {
			t.Errorf("given %d, Encode changed its argument", number)
		}
	}
}

func TestNamesAreExactOrEscaped(t *testing.T) {
	stacks := window.NewStackBuilder()
	want := map[string]int64{`py\xff;f` + `bad\xe9.py`: 5}
	for _, name := range []string{"café", "функция", "计算", "𠮷"} {
		stacks.Add([]window.Frame{{Function: "py\xff"}, {Function: name, File: "ż💡.py"}}, 1, 1)
		want[`py\xff;`+name+"ż💡.py"] = 1
	}
	stacks.Add([]window.Frame{{Function: "py\xff"}, {Function: "f", File: "bad\xe9.py"}}, 1, 5)
	got := roundTrip(t, &window.Window{Programs: map[string]window.Program{"py\xff": {CPU: 9}}, Stacks: stacks.Profile()})
	if !maps.Equal(folded(got), want) || got.Programs[`py\xff`].CPU != 9 {
		t.Errorf("got %v and %v, want %v", folded(got), got.Programs, want)
	}
}

func TestBytesDoNotDependOnTheOrderOfStacks(t *testing.T) {
	w := windowtest.NewAgent(t, 1).Busy(5000)
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(w.Stacks.Sample), reflect.Swapper(w.Stacks.Sample))
	for name, same := range map[string]*window.Window{"shuffled": w.Window, "decoded": roundTrip(t, w.Window)} {
		if again, _ := window.Encode(same); !bytes.Equal(again, w.Record) {
			t.Errorf("the %s window has other bytes", name)
		}
	}
	if !maps.Equal(folded(roundTrip(t, w.Window)), folded(w.Window)) {
		t.Error("stacks changed")
	}
}

func TestHugeWindowsAreFoldedWithTheirCPU(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	w := &window.Window{Wall: time.Hour, Programs: map[string]window.Program{}}
	stacks := window.NewStackBuilder()
	for i := range 20000 {
		name := fmt.Sprint("program", i%300)
		stack := []window.Frame{{Function: name}, {Function: fmt.Sprint(i), File: strings.Repeat("x", 200), Line: i}}
		if i == 0 {
			stack = append(stack, slices.Repeat([]window.Frame{{Function: "recurse"}}, 5000)...)
		}
		cpu := 1 + random.Int64N(1000)
		stacks.Add(stack, 1, cpu)
		w.Programs[name] = window.Program{CPU: w.Programs[name].CPU + time.Duration(cpu)}
		w.Timeline = append(w.Timeline, window.Slice{Wall: time.Millisecond, CPU: time.Duration(cpu), RSS: int64(i)})
	}
	w.Stacks = stacks.Profile()
	hostile := strings.Repeat("\x01", 2000)
	for i := range 50 {
		w.Notes = append(w.Notes, window.Note{Program: hostile, Reason: hostile})
		w.OOMKills = append(w.OOMKills, window.OOMKill{Count: int64(i), Stack: slices.Repeat([]window.Frame{{Function: hostile}}, 200)})
	}

	got := roundTrip(t, w)
	if windowtest.SumOf(got) != windowtest.SumOf(w) {
		t.Errorf("got  %+v\nwant %+v", windowtest.SumOf(got), windowtest.SumOf(w))
	}
	byProgram := map[string]time.Duration{}
	for stack, cpu := range folded(got) {
		program, _, _ := strings.Cut(stack, ";")
		byProgram[program] += time.Duration(cpu)
	}
	for name, program := range got.Programs {
		if byProgram[name] != program.CPU {
			t.Errorf("%s has %v, and its stacks %v", name, program.CPU, byProgram[name])
		}
	}
	if len(got.Programs) != window.MaxPrograms || got.Programs[window.OtherPrograms].CPU == 0 {
		t.Errorf("got %d programs, and %v in the others", len(got.Programs), got.Programs[window.OtherPrograms])
	}
}

func pack(t testing.TB, json string, stacks []byte) []byte {
	stored, err := record.Pack([]byte(json), stacks)
	if err != nil {
		t.Fatal(err)
	}
	return stored
}

// reseal edits a record, and makes its checksum right again.
func reseal(stored []byte, at int, value byte) []byte {
	stored = slices.Clone(stored)
	stored[at] = value
	binary.LittleEndian.PutUint32(stored[4:], crc32.ChecksumIEEE(stored[8:]))
	return stored
}

func editedStacks(t testing.TB, edit func(*profile.Profile)) []byte {
	stacks := window.NewStackBuilder()
	stacks.Add([]window.Frame{{Function: "sh"}}, 1, 1)
	edit(stacks.Profile())
	var out bytes.Buffer
	if err := stacks.Profile().WriteUncompressed(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestDecodeNamesWhatIsWrong(t *testing.T) {
	good := pack(t, `{"later_field":[{"x":1}]}`, nil)
	if _, err := window.Decode(good); err != nil {
		t.Errorf("an unknown field is refused: %v", err)
	}
	if _, err := window.Decode(reseal(good, 8, 2)); !errors.Is(err, window.ErrNewerFormat) || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("a newer record gives %v", err)
	}
	withStacks := func(edit func(*profile.Profile)) []byte { return pack(t, "{}", editedStacks(t, edit)) }
	for want, stored := range map[string][]byte{
		"not a sandprof record":  []byte("hello, this is text"),
		"its header says":        good[:len(good)-1],
		"checksum":               append(slices.Clone(good[:len(good)-1]), ^good[len(good)-1]),
		"more than its sections": reseal(pack(t, "{}"+strings.Repeat(" ", 100), nil), 13, 2),
		"over the limits":        reseal(pack(t, strings.Repeat(" ", record.MaxJSON), nil), 16, 0x7f),
		"not UTF-8":              pack(t, "{\"stream\":\"\xff\"}", nil),
		"wall time is -1":        pack(t, `{"wall":-1}`, nil),
		"idle time is 2":         pack(t, `{"wall":1,"idle":2}`, nil),
		"a program's CPU":        pack(t, `{"programs":{"a":{"cpu":4000000000000000000},"b":{"cpu":4000000000000000000}}}`, nil),
		"level 1 does not suit":  pack(t, `{"level":1,"merged":3}`, nil),
		"33 slices":              pack(t, `{"timeline":[{}`+strings.Repeat(",{}", 32)+`]}`, nil),
		"out of order":           pack(t, `{"histograms":{"lifetimes":[{"i":2,"n":1},{"i":1,"n":1}]}}`, nil),
		"stream is longer":       pack(t, `{"stream":"`+strings.Repeat("x", 65)+`"}`, nil),
		"too many entries":       pack(t, "{}", bytes.Repeat([]byte{0x32, 0}, 1<<20)),
		"0 values in a sample":   pack(t, "{}", bytes.Repeat([]byte{0x12, 0}, 1<<20)),
		"its lists have more":    pack(t, `{"timeline":[`+strings.Repeat("{},", 1<<20)+"{}]}", nil),
		"index is out of range":  pack(t, "{}", append(editedStacks(t, func(*profile.Profile) {}), 0x12, 8, 8, 9, 16, 1, 16, 1, 16, 1)),
		"1 values in a sample":   withStacks(func(p *profile.Profile) { p.SampleType, p.Sample[0].Value = p.SampleType[:1], []int64{1} }),
		"a stack's value is -1":  withStacks(func(p *profile.Profile) { p.Sample[0].Value[1] = -1 }),
		"a stack has 0 frames":   withStacks(func(p *profile.Profile) { p.Sample[0].Location = nil }),
		"nil function":           withStacks(func(p *profile.Profile) { p.Location[0].Line[0].Function = nil }),
		"not one line":           withStacks(func(p *profile.Profile) { p.Location[0].Line = nil }),
		"a name is not UTF-8":    withStacks(func(p *profile.Profile) { p.Function[0].Name = "\xff" }),
	} {
		if _, err := window.Decode(stored); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, want)
		}
	}
}

// FuzzSections goes behind the checksum, which random bytes would never pass.
func FuzzSections(f *testing.F) {
	full, _ := window.Encode(filled(3, "x"))
	for _, stored := range [][]byte{full, windowtest.NewAgent(f, 1).Busy(3).Record} {
		json, stacks, _ := record.Unpack(stored)
		f.Add(json, stacks)
	}
	f.Fuzz(func(t *testing.T, json, stacks []byte) {
		w, err := window.Decode(pack(t, string(json), stacks))
		if err != nil {
			return
		}
		if again := roundTrip(t, w); windowtest.SumOf(again) != windowtest.SumOf(w) {
			t.Errorf("sums changed from %+v to %+v", windowtest.SumOf(w), windowtest.SumOf(again))
		}
		sum := roundTrip(t, window.Fold(window.Fold(nil, w, 2), w, 2))
		if len(window.Resolve([]*window.Window{w, sum, w})) == 0 {
			t.Error("no stream")
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(windowtest.NewAgent(f, 1).Busy(3).Record)
	f.Fuzz(func(t *testing.T, stored []byte) {
		if len(stored) > 8 {
			stored = reseal(stored, 8, stored[8])
		}
		if w, err := window.Decode(stored); err == nil {
			roundTrip(t, w)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	agent := windowtest.NewAgent(b, 1)
	for name, w := range map[string]windowtest.Stored{"idle": agent.Idle(time.Minute), "busy": agent.Busy(1000)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := window.Encode(w.Window); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(len(w.Record)), "record-bytes")
		})
	}
}
