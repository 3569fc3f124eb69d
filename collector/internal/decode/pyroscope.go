package decode

import (
	"cmp"
	"errors"
	"maps"
	"mime"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/sandprof/sandprof/internal/profiles"
	"github.com/sandprof/sandprof/window"
)

const (
	maxSeriesName        = 64 << 10
	usualRate, maxRate   = 100, 1_000_000
	maxContentTypeLength = 1024
)

// A client of Pyroscope may end an application's name with the kind of profile.
var cpuSuffixes = []string{".cpu", ".itimer"}

// Pyroscope returns a window for each sandbox in a CPU profile that was sent to /ingest.
func Pyroscope(request Request, query url.Values, contentType string) (Result, error) {
	d := newDecoder(request)
	p := profile{protocol: fromPyroscope, weighed: true, fromAgent: query.Get("spyName") == window.SourceAgent}
	p.origin, p.instance = d.series(query.Get("name"))
	from, until := d.instant(query, "from"), d.instant(query, "until")
	var wall uint64
	if from > 0 && until > 0 {
		wall = until - from
	} else if until > uint64(usualLength) {
		from = until - uint64(usualLength)
	}

	body, format := d.Body, query.Get("format")
	if boundary, isForm := formBoundary(contentType); isForm {
		format = cmp.Or(format, "pprof")
		body = d.formProfile(boundary, format)
	} else if format == "" && isGzip(body) {
		format = "pprof"
	}
	switch format {
	case "pprof":
		d.pyroscopePprof(p, d.inflate(body), from, wall)
	case "", "folded", "collapsed", "groups", "lines":
		if !profiles.CountsCPU(query) {
			d.reject(notCPU)
			break
		}
		p.period = d.profilePeriod(from, wall)
		d.folded(d.newProfile(p), d.inflate(body), format != "lines", d.sampleLength(query.Get("sampleRate")))
	case "jfr", "speedscope", "trie":
		p.period = d.profilePeriod(from, wall)
		d.otherFormat(p, d.inflate(body), format, query)
	default:
		d.failf("format %.32q is not read: send pprof, jfr, speedscope, folded, lines or trie", format)
	}
	return d.finishProfiles()
}

func (d *decoder) pyroscopePprof(p profile, data []byte, from, wall uint64) {
	message := d.message(data)
	message.name = "the profile"
	file := d.readPprof(message)
	if file.unit == 0 {
		d.reject(notCPU)
		return
	}
	// A profile knows its own time better than the client that uploads it.
	if from == 0 || d.isPlausible(file.start) && file.wall > 0 {
		from, wall = file.start, file.wall
	}
	p.period = d.profilePeriod(from, wall)
	into := d.newProfile(p)
	for _, sample := range message.fields(samplesSchema) {
		file.sample(into, sample)
	}
}

// otherFormat reads what the command line and the agent read too. Such a profile is of one sandbox.
func (d *decoder) otherFormat(p profile, data []byte, format string, query url.Values) {
	const memory = 16 << 20
	decode, err := profiles.Decoder(profiles.Speedscope), error(nil)
	if format != "speedscope" {
		decode, err = profiles.PyroscopeDecoder(format, query)
	}
	options := profiles.Options{Memory: memory, Count: profiles.Value{Samples: 1, CPU: d.sampleLength(query.Get("sampleRate"))}}
	var read *profiles.Profile
	if err == nil && d.err == nil {
		read, err = decode(data, options)
	}
	switch {
	case d.err != nil:
	case errors.Is(err, profiles.ErrTooLarge):
		d.failf("%w: %w", ErrTooLarge, err)
	case errors.Is(err, profiles.ErrOtherKind) || err == nil && read.Total.CPU == 0:
		d.reject(notCPU)
	case err != nil:
		d.failf("%w", err)
	case d.spend(read.Size(), "stacks"):
		d.addStacks(d.newProfile(p), read)
	}
}

func (d *decoder) addStacks(into *profile, read *profiles.Profile) {
	var stack []*frame
	for s := range read.Stacks {
		if stack = stack[:0]; d.err != nil {
			return
		}
		for _, f := range slices.Backward(s.Frames) {
			stack = append(stack, d.frame(*f))
		}
		d.addSample(into, &into.tags, stack, uint64(s.Samples), uint64(s.CPU), time.Nanosecond)
	}
}

func formBoundary(contentType string) (boundary string, isForm bool) {
	kind, parameters, _ := mime.ParseMediaType(contentType[:min(len(contentType), maxContentTypeLength)])
	return parameters["boundary"], kind == "multipart/form-data"
}

// series reads application{key=value,...}, and also returns it with its labels in order.
func (d *decoder) series(name string) (o *origin, canonical string) {
	o = &origin{}
	application, list, hasLabels := strings.Cut(strings.TrimSpace(name), "{")
	list, closed := strings.CutSuffix(list, "}")
	if len(name) > maxSeriesName {
		d.tooMany("bytes in the name", maxSeriesName)
	} else if application == "" || hasLabels != closed {
		d.failf("name is %.64q, not application{key=value,...}", name)
	}
	for _, suffix := range cpuSuffixes {
		application = strings.TrimSuffix(application, suffix)
	}
	o.set(tag{meanings["service.name"], d.text([]byte(strings.TrimSpace(application)))})
	pairs := map[string]bool{}
	for pair := range strings.SplitSeq(list, ",") {
		key, text, valid := strings.Cut(pair, "=")
		if key, text = strings.TrimSpace(key), strings.TrimSpace(text); key == "" && !valid || d.err != nil {
			continue
		}
		if !valid || key == "" {
			d.failf("the label %.64q in name is not key=value", pair)
		}
		if pairs[key+"="+text] = true; len(pairs) > maxAttributes {
			d.tooMany("labels in the name", maxAttributes)
		}
		m, known := meanings[key]
		if !known && (key == "tier" || key == "provider") { // as an agent sends them
			m, known = meanings["sandprof.sandbox."+key]
		}
		if known {
			o.set(tag{m, d.text([]byte(text))})
		} else if !strings.HasPrefix(key, "__") {
			d.addLabel(o, d.text([]byte(key)), d.text([]byte(text)))
		}
	}
	canonical = application + "," + strings.Join(slices.Sorted(maps.Keys(pairs)), ",")
	o.cost += 2 * len(canonical) // it is hashed for each window
	return o, canonical
}

// instant reads a Unix time in seconds, or in thousandths of them down to nanoseconds. It is 0 if there is none.
func (d *decoder) instant(query url.Values, key string) uint64 {
	const leastNanoseconds = 1e16
	text := query.Get(key)
	if text == "" || text == "now" {
		return 0
	}
	n, valid := whole([]byte(text))
	if !valid {
		d.failf("%s is %.32q, not a Unix time", key, text)
	}
	for scale := 0; scale < 3 && n < leastNanoseconds; scale++ {
		n *= 1000
	}
	return n
}

func (d *decoder) sampleLength(rate string) time.Duration {
	hertz, valid := whole([]byte(rate))
	if rate == "" {
		hertz = usualRate
	} else if !valid || hertz == 0 || hertz > maxRate {
		d.failf("sampleRate is %.32q, outside 1 to %d", rate, maxRate)
		return 0
	}
	return time.Second / time.Duration(hertz)
}
