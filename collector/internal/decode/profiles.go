package decode

import (
	"math"
	"time"
)

var (
	profilesSignal   = newSignal("resourceProfiles", "scopeProfiles", "profiles")
	dictionarySchema = schema{2: "dictionary"}
	tablesSchema     = schema{1: "mappingTable", 2: "locationTable", 3: "functionTable", 4: "linkTable", 5: "stringTable", 6: "attributeTable", 7: "stackTable"}
	profileSchema    = schema{1: "sampleType", 3: "timeUnixNano", 4: "durationNano", 5: "periodType", 6: "period", 11: "attributeIndices"}
	samplesSchema    = schema{2: "samples"}
	sampleSchema     = schema{1: "stackIndex", 2: "attributeIndices", 3: "linkIndex", 4: "values", 5: "timestampsUnixNano"}
	stackSchema      = schema{1: "locationIndices"}
	attributeSchema  = schema{1: "keyStrindex", 2: "value"}
)

// dictionary is the one that serves a whole request.
type dictionary struct {
	symbols
	mappings, locations, functions, links, attributes, stacks table

	tags map[uint64]tag
}

// Profiles returns a window for each sandbox in each CPU profile of an OTLP request.
func Profiles(request Request) (Result, error) {
	d, body := open(request)
	dict := d.dictionary(body)
	for resource := range body.list(profilesSignal.request) {
		var o *origin
		for p := range profilesSignal.foreign(resource) {
			if o == nil && d.spend(2*entryCost, "profiles") {
				o = new(d.origin(profilesSignal, resource))
			}
			dict.profile(o, p)
		}
	}
	return d.finishProfiles()
}

func (d *decoder) dictionary(body value) *dictionary {
	dict := &dictionary{
		mappings: table{name: "mapping"}, locations: table{name: "location"}, functions: table{name: "function"},
		links: table{name: "link"}, attributes: table{name: "attribute"}, stacks: table{name: "stack"},
	}
	in := func(t *table) func(uint64) value { return func(index uint64) value { return d.entry(t, index) } }
	dict.symbols = symbols{
		decoder: d, location: in(&dict.locations), function: in(&dict.functions), mapping: in(&dict.mappings),
		locationSchema: schema{1: "mappingIndex", 3: "lines"},
		functionSchema: schema{1: "nameStrindex", 2: "systemNameStrindex", 3: "filenameStrindex"},
		mappingSchema:  schema{4: "filenameStrindex"},
	}
	tables := map[string]*table{
		"mappingTable": &dict.mappings, "locationTable": &dict.locations, "functionTable": &dict.functions,
		"linkTable": &dict.links, "attributeTable": &dict.attributes, "stackTable": &dict.stacks,
	}
	for name, entry := range body.get(dictionarySchema, "dictionary").fields(tablesSchema) {
		if name == "stringTable" {
			d.addString(entry)
		} else {
			d.add(tables[name], entry)
		}
	}
	return dict
}

func (d *dictionary) profile(o *origin, message value) {
	if d.err != nil {
		return
	}
	var sampleType valueType
	var periodType value
	var start, wall, period uint64
	t, count := o.tags, 0
	for name, field := range message.fields(profileSchema) {
		switch name {
		case "sampleType":
			sampleType = d.valueType(field)
		case "periodType":
			periodType = field
		case "period":
			period = field.number()
		case "timeUnixNano":
			start = field.number()
		case "durationNano":
			wall = field.number()
		case "attributeIndices":
			d.setTags(&t, field, &count)
		}
	}
	unit, perSample := sampleType.cpuUnit(), d.cpuPerSample(periodType, period)
	if sampleType.countsSamples() {
		unit = perSample
	}
	if unit == 0 {
		d.reject(notCPU)
		return
	}
	// A pprof file becomes one profile of counts and one of time. Unweighed, the two are one stream.
	p := d.newProfile(profile{origin: o, period: d.profilePeriod(start, wall), protocol: fromOTLP, instance: t[roleInstance].text})
	for _, sample := range message.fields(samplesSchema) {
		d.sample(p, t, sample, unit, perSample)
	}
}

func (d *dictionary) sample(p *profile, t tags, sample value, unit, perSample time.Duration) {
	var stack, amount, timestamps uint64
	count, hasValues := 0, false
	for name, field := range sample.fields(sampleSchema) {
		switch name {
		case "stackIndex":
			stack = field.number()
		case "attributeIndices":
			d.setTags(&t, field, &count)
		case "linkIndex":
			d.entry(&d.links, field.number())
		case "values":
			for n := range field.numbers {
				if hasValues = true; n > math.MaxInt64-amount {
					d.failf("a sample has a negative value, or values that overflow")
				}
				amount += n
			}
		case "timestampsUnixNano":
			if field.form == wireBytes {
				timestamps += uint64(len(field.data) / 8)
			} else {
				timestamps++
			}
		}
	}
	if !hasValues {
		amount = timestamps
	}
	for _, locations := range d.entry(&d.stacks, stack).fields(stackSchema) {
		d.push(locations)
	}
	d.addSample(p, &t, d.pop(), max(timestamps, samplesIn(amount, unit, perSample)), amount, unit)
}

func (d *dictionary) setTags(t *tags, indexes value, count *int) {
	for index := range indexes.numbers {
		d.countAttribute(count)
		t.set(cached(d.decoder, &d.tags, index, func() tag {
			attribute := d.entry(&d.attributes, index)
			return d.tag(d.indexed(attribute.get(attributeSchema, "keyStrindex").number()), attribute.get(attributeSchema, "value"))
		}))
	}
}
