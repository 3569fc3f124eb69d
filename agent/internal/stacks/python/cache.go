package python

import (
	"maps"
	"unsafe"

	"github.com/sandprof/sandprof/agent/internal/remote"
	"github.com/sandprof/sandprof/agent/internal/stacks/python/decode"
	"github.com/sandprof/sandprof/window"
)

const (
	// cacheBudget bounds, in bytes, what is kept about the code of all processes together.
	cacheBudget = 1 << 20
	// These bound one entry.
	maxSites, maxCopies = 1024, 64

	// What each thing costs, with the slack of the map or slice that holds it.
	mapSlotCost = 64
	codeCost    = int(unsafe.Sizeof(code{})) + mapSlotCost
	siteCost    = int(2*unsafe.Sizeof(site{}) + unsafe.Sizeof(window.Frame{}) + 8)
	copyCost    = int(2 * unsafe.Sizeof(bytecodeCopy{}))
)

type codeKey struct{ reader, address uint64 }

// code is what is known of a code object. Its line table stays in the process,
// and is read again for each new line.
type code struct {
	name, file string
	// sites are the runs of bytecode that frames have been seen in, in order.
	sites  []site
	copies []bytecodeCopy
	lines  remote.Range
	// size is that of the bytecode, and slots the number of words that follow a frame's header.
	size                uint64
	slots               uint32
	firstLine           int32
	generator, isModule bool
	// hidden code is the interpreter's own, and has no place in a stack.
	hidden bool

	// The rest serves to notice that other code has taken its address.
	reused, replaced       bool
	pending                scrutiny
	uses                   uint32
	fingerprint, linesHash uint64
	contents               [3]remote.Range
	context, pass          uint64
}

type site struct {
	decode.Run
	frame *window.Frame
}

type bytecodeCopy struct {
	index uint32
	start uint64
}

func (c *code) cost() int {
	return codeCost + len(c.name) + len(c.sites)*siteCost + len(c.copies)*copyCost
}

// codeCache keeps two generations of half the budget each. An entry moves to the
// young one when it is used, and when that is full the old one is dropped.
type codeCache struct {
	young, old map[codeKey]*code
	// files has one copy of each path in the young generation.
	files map[string]string
	bytes int
}

func (c *codeCache) get(key codeKey) *code {
	entry := c.young[key]
	if entry == nil {
		if entry = c.old[key]; entry != nil {
			delete(c.old, key)
			c.add(key, entry)
		}
	}
	return entry
}

// put makes an entry from a template and its file.
func (c *codeCache) put(key codeKey, entry code, file []byte) *code {
	if previous := c.get(key); previous != nil {
		previous.replaced = true
		c.bytes -= previous.cost()
	}
	if entry.file = c.files[string(file)]; entry.file == "" {
		entry.file = string(file)
	}
	c.add(key, &entry)
	return &entry
}

func (c *codeCache) add(key codeKey, entry *code) {
	if c.young == nil || c.bytes > cacheBudget/2 {
		c.age()
	}
	if _, ok := c.files[entry.file]; !ok {
		c.files[entry.file] = entry.file
		c.bytes += len(entry.file) + mapSlotCost
	}
	c.young[key] = entry
	c.bytes += entry.cost()
}

// grow accounts for an entry's having become larger.
func (c *codeCache) grow(bytes int) {
	if c.bytes += bytes; c.bytes > cacheBudget/2 {
		c.age()
	}
}

func (c *codeCache) age() {
	*c = codeCache{young: map[codeKey]*code{}, old: c.young, files: map[string]string{}}
}

// drop removes a reader's entries.
func (c *codeCache) drop(reader uint64) {
	maps.DeleteFunc(c.old, func(key codeKey, _ *code) bool { return key.reader == reader })
	maps.DeleteFunc(c.young, func(key codeKey, entry *code) bool {
		if key.reader == reader {
			c.bytes -= entry.cost()
		}
		return key.reader == reader
	})
}
