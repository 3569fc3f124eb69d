package decode

import (
	"bytes"
	"cmp"
	"path"
	"strconv"

	"github.com/sandprof/sandprof/window"
)

// role is what an attribute or a label tells.
type role uint8

const (
	roleNone role = iota
	roleSandbox
	roleProgram
	// roleInstance tells apart processes that send equal profiles.
	roleInstance
	roleTier
	roleRuntime
	roleProvider
	roleOperation
	roleTool
	roles
)

// meaning has the higher rank for the better of two keys with one role.
type meaning struct {
	role role
	rank uint8
}

var executablePath = meaning{roleProgram, 2}

var meanings = map[string]meaning{
	"sandprof.sandbox.id":       {roleSandbox, 6},
	"sandprof_sandbox_id":       {roleSandbox, 5},
	"sandbox.id":                {roleSandbox, 4},
	"sandbox_id":                {roleSandbox, 3},
	"container.id":              {roleSandbox, 2},
	"container_id":              {roleSandbox, 1},
	"process.executable.name":   {roleProgram, 3},
	"process.executable.path":   executablePath,
	"service.name":              {roleProgram, 1},
	"process.pid":               {roleInstance, 2},
	"service.instance.id":       {roleInstance, 1},
	"sandprof.sandbox.tier":     {roleTier, 1},
	"sandprof.sandbox.runtime":  {roleRuntime, 1},
	"sandprof.sandbox.provider": {roleProvider, 1},
	"gen_ai.operation.name":     {roleOperation, 1},
	"gen_ai.tool.name":          {roleTool, 1},
}

type tag struct {
	meaning
	text string
}

// tags has the best tag of each role. A span's or a sample's start as a copy of its resource's.
type tags [roles]tag

func (t *tags) set(found tag) {
	if found.role == roleNone || found.text == "" || found.rank < t[found.role].rank {
		return
	}
	if found.meaning == executablePath {
		found.text = path.Base(found.text)
	}
	t[found.role] = found
}

const (
	maxLabels   = 64
	labelPrefix = "sandprof.label."
	// A label is copied, sorted and written out for each window that carries it.
	labelCost, labelByteCost = 512, 32
)

// origin is what a resource, or the name of a Pyroscope series, says of all that it sends.
type origin struct {
	tags
	labels map[string]string
	// cost is that of describing the sandbox in one window.
	cost int
}

func (d *decoder) addLabel(o *origin, key, text string) {
	if !d.spend(labelCost, "labels") {
		return
	}
	if o.labels == nil {
		o.labels = map[string]string{}
	}
	o.labels[key], o.cost = text, o.cost+labelCost+labelByteCost*(len(key)+len(text))
	if len(o.labels) > maxLabels {
		d.tooMany("labels on a sandbox", maxLabels)
	}
}

// sandboxID is empty if neither the data nor the transport names one.
func (d *decoder) sandboxID(t *tags) string { return cmp.Or(t[roleSandbox].text, d.Sandbox) }

func (o *origin) sandbox(id string) window.Sandbox {
	return window.Sandbox{ID: id, Tier: o.tags[roleTier].text, Runtime: o.tags[roleRuntime].text, Provider: o.tags[roleProvider].text, Labels: o.labels}
}

// origin reads the resource in a message of a signal's outermost list.
func (d *decoder) origin(s signal, resource value) (o origin) {
	count := 0
	for _, attribute := range resource.get(s.resource, "resource").fields(resourceSchema) {
		key, content := d.attribute(attribute, &count)
		if label, is := bytes.CutPrefix(key, []byte(labelPrefix)); is {
			d.addLabel(&o, d.text(label), d.scalar(content))
		} else {
			o.set(d.tag(key, content))
		}
	}
	return o
}

// attribute reads a KeyValue, and counts it among those of its owner.
func (d *decoder) attribute(attribute value, count *int) (key []byte, content value) {
	d.countAttribute(count)
	for name, field := range attribute.fields(keyValueSchema) {
		switch name {
		case "key":
			key = field.raw()
		case "keyStrindex":
			if indexed := d.indexed(field.number()); len(indexed) > 0 {
				key = indexed
			}
		case "value":
			content = field
		}
	}
	return key, content
}

func (d *decoder) countAttribute(count *int) {
	if *count++; *count > maxAttributes {
		d.tooMany("attributes or labels in one list", maxAttributes)
	}
}

// tag reads an attribute's value only if its key means something.
func (d *decoder) tag(key []byte, content value) tag {
	if m, known := meanings[string(key)]; known {
		return tag{m, d.scalar(content)}
	}
	return tag{}
}

// scalar returns an AnyValue that is a string or an integer, and else nothing.
func (d *decoder) scalar(content value) (text string) {
	const integerCost = 24
	for name, field := range content.fields(anyValueSchema) {
		switch name {
		case "stringValue":
			text = field.text()
		case "stringValueStrindex":
			text = d.indexedText(field.number())
		case "intValue":
			if d.spend(integerCost, "strings") {
				text = strconv.FormatInt(int64(field.number()), 10)
			}
		}
	}
	return text
}
