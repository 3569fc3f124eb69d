package jfr

import "strconv"

// Bounds on a chunk's metadata. JDK 25 has about 350 types and 2,500 strings, in 110 KB.
const (
	maxMetadata = 4 << 20
	maxStrings  = 64 << 10
	maxTypes    = 8 << 10
	maxFields   = 64 << 10
	maxNesting  = 8
	maxName     = 48
)

// shape is how a value is encoded.
type shape uint8

const (
	shapeFields shape = iota
	shapeNumber
	shapeByte
	shapeFloat
	shapeDouble
	shapeText
)

// class is a type that the metadata describes.
type class struct {
	name   string
	shape  shape
	fields []field
}

type field struct {
	name  string
	id    uint64
	class *class
	// constant means that the value is a key in the pool of its class.
	constant, array bool
}

func shapeOf(name string) shape {
	switch name {
	case "char", "short", "int", "long":
		return shapeNumber
	case "boolean", "byte":
		return shapeByte
	case "float":
		return shapeFloat
	case "double":
		return shapeDouble
	case classString:
		return shapeText
	}
	return shapeFields
}

// metadata reads a tree of elements, whose names and attributes are indexes into a table of strings.
type metadata struct {
	*cursor
	strings []string
	classes map[uint64]*class
	fields  int
}

// readClasses reads a metadata event from its table of strings on.
func readClasses(c *cursor) (map[uint64]*class, error) {
	count := c.count()
	if count > maxStrings || c.end-c.at > maxMetadata {
		return nil, errCorrupt
	}
	m := metadata{cursor: c, strings: make([]string, count), classes: map[uint64]*class{}}
	for i := range m.strings {
		m.strings[i], _ = c.text(maxName)
	}
	m.element(nil, 0)
	for _, owner := range m.classes {
		for i := range owner.fields {
			owner.fields[i].class = m.classes[owner.fields[i].id]
		}
	}
	return m.classes, c.err
}

func (m *metadata) string() string {
	index := m.number()
	if index >= uint64(len(m.strings)) {
		m.fail(errCorrupt)
		return ""
	}
	return m.strings[index]
}

func (m *metadata) element(owner *class, depth int) {
	tag := m.string()
	described, isEvent := m.attributes(tag)
	var declared *class
	switch {
	case depth > maxNesting || len(m.classes) > maxTypes || m.fields > maxFields:
		m.fail(errCorrupt)
	case tag == "class" && (!isEvent || sortOf(described.name) != sortOther):
		declared = &class{name: described.name, shape: shapeOf(described.name)}
		m.classes[described.id] = declared
	case tag == "field" && owner != nil:
		owner.fields = append(owner.fields, described)
		m.fields++
	}
	for n := m.count(); n > 0 && m.err == nil; n-- {
		m.element(declared, depth+1)
	}
}

// attributes reads those of a class or a field.
func (m *metadata) attributes(tag string) (described field, isEvent bool) {
	for n := m.count(); n > 0 && m.err == nil; n-- {
		switch key, value := m.string(), m.string(); {
		case key == "name":
			described.name = value
		case key == "id" && tag == "class", key == "class" && tag == "field":
			described.id, _ = strconv.ParseUint(value, 10, 64)
		case key == "constantPool":
			described.constant = value == "true"
		case key == "dimension":
			described.array = value != "0"
		case key == "superType":
			isEvent = value == "jdk.jfr.Event"
		}
	}
	return described, isEvent
}

// value reads a field. It returns a number or a constant's key, and passes over anything else.
func (c *cursor) value(f *field, depth int) uint64 {
	if !f.array {
		return c.single(f, depth)
	}
	for n := c.count(); n > 0 && c.err == nil; n-- {
		c.single(f, depth)
	}
	return 0
}

func (c *cursor) single(f *field, depth int) uint64 {
	if f.constant {
		return c.number()
	}
	return c.instance(f.class, depth)
}

// instance always takes a byte or fails, which bounds the time that nested types can take.
func (c *cursor) instance(of *class, depth int) uint64 {
	if of == nil || depth > maxNesting || of.shape == shapeFields && len(of.fields) == 0 {
		c.fail(errCorrupt)
		return 0
	}
	switch of.shape {
	case shapeNumber:
		return c.number()
	case shapeByte:
		return uint64(c.byte())
	case shapeFloat:
		c.skip(4)
	case shapeDouble:
		c.skip(8)
	case shapeText:
		c.text(0)
	case shapeFields:
		for i := 0; i < len(of.fields) && c.err == nil; i++ {
			c.value(&of.fields[i], depth+1)
		}
	}
	c.pages.work++
	return 0
}
