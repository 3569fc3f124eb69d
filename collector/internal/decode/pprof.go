package decode

import "time"

// maxSampleTypes bounds the values in a sample.
const maxSampleTypes = 64

var (
	pprofSchema = schema{
		1: "sampleType", 3: "mapping", 4: "location", 5: "function", 6: "stringTable",
		9: "timeNanos", 10: "durationNanos", 11: "periodType", 12: "period",
	}
	pprofSampleSchema = schema{1: "locationId", 2: "value", 3: "label"}
	pprofLabelSchema  = schema{1: "key", 2: "str"}
	idSchema          = schema{1: "id"}
)

// pprof is a profile of that format, but for its samples. The library's parser is
// not used, because it builds every message before any limit can be checked.
type pprof struct {
	symbols
	sampleTypes []value
	start, wall uint64
	perSample   time.Duration
	// timeAt and countAt are the positions of those values in a sample, or -1. One of the first stands for unit.
	timeAt, countAt int
	unit            time.Duration
}

// byID is a table of pprof, whose entries carry their own numbers.
type byID struct {
	table
	indexes map[uint64]uint64
}

func (d *decoder) addByID(t *byID, entry value) {
	cached(d, &t.indexes, entry.get(idSchema, "id").number(), func() uint64 {
		d.add(&t.table, entry)
		return uint64(len(t.entries) - 1)
	})
}

func (d *decoder) finder(t *byID) func(uint64) value {
	return func(id uint64) value {
		index, known := t.indexes[id]
		if known {
			return d.entry(&t.table, index)
		}
		if id != 0 {
			d.failf("%s %d is not in the profile", t.name, id)
		}
		return value{}
	}
}

func (d *decoder) readPprof(message value) *pprof {
	tables := map[string]*byID{}
	for _, name := range [...]string{"mapping", "location", "function"} {
		tables[name] = &byID{table: table{name: name}}
	}
	p := &pprof{symbols: symbols{
		decoder: d, location: d.finder(tables["location"]), function: d.finder(tables["function"]), mapping: d.finder(tables["mapping"]),
		locationSchema: schema{2: "mappingIndex", 4: "lines"},
		functionSchema: schema{2: "nameStrindex", 3: "systemNameStrindex", 4: "filenameStrindex"},
		mappingSchema:  schema{5: "filenameStrindex"},
	}}
	var periodType value
	var period uint64
	for name, field := range message.fields(pprofSchema) {
		switch name {
		case "sampleType":
			if p.sampleTypes = append(p.sampleTypes, field); len(p.sampleTypes) > maxSampleTypes {
				d.tooMany("sample types", maxSampleTypes)
			}
		case "stringTable":
			d.addString(field)
		case "timeNanos":
			p.start = field.number()
		case "durationNanos":
			p.wall = field.number()
		case "periodType":
			periodType = field
		case "period":
			period = field.number()
		default:
			d.addByID(tables[name], field)
		}
	}
	if len(p.sampleTypes) == 0 {
		d.failf("the profile is not pprof: it has no sample type")
	}
	p.perSample = d.cpuPerSample(periodType, period)
	p.chooseValues()
	return p
}

// chooseValues prefers time that was measured to a count of samples. It leaves unit 0 if there is no CPU.
func (p *pprof) chooseValues() {
	p.timeAt, p.countAt = -1, -1
	for i, field := range p.sampleTypes {
		if t := p.valueType(field); t.cpuUnit() > 0 {
			p.timeAt, p.unit = i, t.cpuUnit()
		} else if t.countsSamples() {
			p.countAt = i
		}
	}
	if p.timeAt < 0 && p.countAt >= 0 {
		p.timeAt, p.unit = p.countAt, p.perSample
	}
}

func (p *pprof) sample(into *profile, sample value) {
	var amount, samples uint64
	t, values, labels := into.tags, 0, 0
	for name, field := range sample.fields(pprofSampleSchema) {
		switch name {
		case "locationId":
			p.push(field)
		case "value":
			for n := range field.numbers {
				if values == p.timeAt {
					amount = n
				}
				if values == p.countAt {
					samples = n
				}
				values++
			}
		case "label":
			p.countAttribute(&labels)
			if m, known := meanings[string(p.indexed(field.get(pprofLabelSchema, "key").number()))]; known {
				t.set(tag{m, p.indexedText(field.get(pprofLabelSchema, "str").number())})
			}
		}
	}
	if values != len(p.sampleTypes) {
		p.failf("a sample has %d values, and the profile %d sample types", values, len(p.sampleTypes))
	}
	if p.countAt < 0 {
		samples = samplesIn(amount, p.unit, p.perSample)
	}
	p.addSample(into, &t, p.pop(), samples, amount, p.unit)
}
