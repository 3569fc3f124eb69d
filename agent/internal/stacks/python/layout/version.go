package layout

import (
	"bytes"
	"fmt"
)

// Version is CPython's PY_VERSION_HEX.
type Version uint32

// The release levels in a Version.
const (
	alpha     = 0xA
	beta      = 0xB
	candidate = 0xC
	final     = 0xF
)

var levelNames = map[int]string{alpha: "a", beta: "b", candidate: "rc"}

// Major returns the 3 of 3.12.1.
func (v Version) Major() int { return int(v >> 24) }

// Minor returns the 12 of 3.12.1.
func (v Version) Minor() int { return int(v >> 16 & 0xFF) }

// Micro returns the 1 of 3.12.1.
func (v Version) Micro() int { return int(v >> 8 & 0xFF) }

func (v Version) level() int { return int(v >> 4 & 0xF) }

// String returns the version as Python prints it.
func (v Version) String() string {
	text := fmt.Sprintf("%d.%d.%d", v.Major(), v.Minor(), v.Micro())
	if name, ok := levelNames[v.level()]; ok {
		text += fmt.Sprintf("%s%d", name, v&0xF)
	}
	return text
}

// FindVersion looks in data for the text of sys.version, such as "3.9.18 (main, ..."
// or "3.8.20 | packaged by ...", and returns 0 if it is not there.
func FindVersion(data []byte) Version {
	for i := range data {
		startsWord := i == 0 || data[i-1] != '.' && !isDigit(data[i-1])
		if (data[i] == '2' || data[i] == '3') && startsWord {
			if version := parseVersion(data[i:]); version != 0 {
				return version
			}
		}
	}
	return 0
}

func parseVersion(text []byte) Version {
	var version Version
	for _, separator := range []string{"", ".", "."} {
		rest, found := bytes.CutPrefix(text, []byte(separator))
		number, rest, ok := cutNumber(rest)
		if !found || !ok {
			return 0
		}
		version, text = version<<8|number, rest
	}
	version = version<<8 | final<<4
	for level, name := range levelNames {
		if rest, found := bytes.CutPrefix(text, []byte(name)); found {
			serial, rest, _ := cutNumber(rest)
			version, text = version&^0xFF|Version(level)<<4|serial&0xF, rest
			break
		}
	}
	text = bytes.TrimPrefix(text, []byte("+"))
	if !bytes.HasPrefix(text, []byte(" (")) && !bytes.HasPrefix(text, []byte(" |")) {
		return 0
	}
	return version
}

func cutNumber(text []byte) (number Version, rest []byte, ok bool) {
	digits := 0
	for ; digits < min(len(text), 2) && isDigit(text[digits]); digits++ {
		number = number*10 + Version(text[digits]-'0')
	}
	return number, text[digits:], digits > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
