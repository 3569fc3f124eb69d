package jvm

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxPerfData is the most that is read of the counters, which take about 16 KiB.
const maxPerfData = 64 << 10

// perfData is what the agent uses of the file that jstat reads.
type perfData struct {
	// ready means that the JVM has finished starting, and nothing else is known until then.
	ready      bool
	began      time.Time
	attachable bool
	// launched means that the JDK's launcher started it, not a program that may have its own use for signals.
	launched bool
	// version is the feature release, such as 17.
	version   int
	arguments string
	// These are offsets of the heap's counters, and oldUsed is that of the generation whose limit is oldLimit.
	used, committed []int
	oldUsed         int
	oldLimit        int64
	// classesUsed is the offset of the metaspace's counter, or 0.
	classesUsed int
}

// parsePerfData follows perfMemory.hpp. It reads little-endian files, as those of every processor that the agent runs on are.
func parsePerfData(data []byte) (p perfData) {
	const prologueSize, entrySize = 32, 20
	if len(data) < prologueSize || string(data[:6]) != "\xca\xfe\xc0\xc0\x01\x02" || data[7] == 0 {
		return p
	}
	word := func(at int) int { return int(binary.LittleEndian.Uint32(data[at:])) }
	for at, left := word(24), word(28); left > 0 && at <= len(data)-entrySize; left-- {
		size, nameAt, valueAt := word(at), word(at+4), word(at+16)
		if size < entrySize || size > len(data)-at || nameAt > valueAt || valueAt > size {
			break
		}
		name, value := cString(data[at+nameAt:at+valueAt]), data[at+valueAt:at+size]
		if isVector := word(at+8) != 0; isVector {
			p.takeText(name, cString(value))
		} else if len(value) >= 8 {
			p.takeNumber(name, int64(binary.LittleEndian.Uint64(value)), at+valueAt)
		}
		at += size
	}
	return p
}

func cString(data []byte) string {
	text, _, _ := bytes.Cut(data, []byte{0})
	return string(text)
}

func (p *perfData) takeText(name, text string) {
	switch name {
	case "sun.rt.jvmCapabilities":
		p.attachable = strings.HasPrefix(text, "1")
	case "sun.rt.javaCommand":
		p.launched = text != ""
	case "java.rt.vmArgs":
		p.arguments = text
	case "java.property.java.vm.specification.version":
		p.version, _ = strconv.Atoi(strings.TrimPrefix(text, "1."))
	}
}

func (p *perfData) takeNumber(name string, value int64, offset int) {
	switch name {
	case "sun.rt.createVmBeginTime":
		p.began = time.UnixMilli(value)
	case "sun.rt.createVmEndTime":
		p.ready = value != 0
	case "sun.gc.generation.0.capacity", "sun.gc.generation.1.capacity":
		p.committed = append(p.committed, offset)
	case "sun.gc.metaspace.used":
		p.classesUsed = offset
	case "sun.gc.generation.1.maxCapacity":
		p.oldLimit = value
	case "sun.gc.generation.1.space.0.used":
		p.used, p.oldUsed = append(p.used, offset), offset
	case "sun.gc.generation.0.space.0.used", "sun.gc.generation.0.space.1.used", "sun.gc.generation.0.space.2.used":
		p.used = append(p.used, offset)
	}
}

// archiving reports whether the JVM saves the classes that it loads. It would warn on stdout of each of JFR's.
func (p *perfData) archiving() bool {
	return slices.ContainsFunc([]string{"ArchiveClassesAtExit", "+AutoCreateSharedArchive", "DumpLoadedClassList", "AOTCacheOutput", "AOTMode=record", "AOTMode=create"},
		func(option string) bool { return strings.Contains(p.arguments, "-XX:"+option) })
}

// sumCounters gives 0 for a counter that is beyond the data, or beyond belief.
func sumCounters(data []byte, offsets ...int) (total int64) {
	for _, at := range offsets {
		if at+8 <= len(data) {
			if value := binary.LittleEndian.Uint64(data[at:]); value < 1<<48 {
				total += int64(value)
			}
		}
	}
	return total
}
