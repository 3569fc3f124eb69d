package upload

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"iter"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

// socket is a TCP socket in the agent's network namespace.
type socket struct {
	local, remote netip.AddrPort
	listening     bool
	// link is what a descriptor of it points to in /proc.
	link string
}

// sockets yields those whose own port is the one given.
func sockets(procRoot string, port uint16) iter.Seq[socket] {
	return func(yield func(socket) bool) {
		_ = readSockets(procRoot+"/net/tcp", port, yield) && readSockets(procRoot+"/net/tcp6", port, yield)
	}
}

func readSockets(path string, port uint16, yield func(socket) bool) bool {
	const mostRows, local, remote, state, inode, listening = 1 << 16, 1, 2, 3, 9, "0A"
	file, err := os.Open(path)
	if err != nil {
		return true
	}
	defer file.Close()
	rows := bufio.NewScanner(file)
	for n := 0; n < mostRows && rows.Scan(); n++ {
		row := strings.Fields(rows.Text())
		if len(row) > inode && parseAddress(row[local]).Port() == port &&
			!yield(socket{parseAddress(row[local]), parseAddress(row[remote]), row[state] == listening, "socket:[" + row[inode] + "]"}) {
			return false
		}
	}
	return true
}

// parseAddress reads 0100007F:0FC8, in which the address is made of words in the machine's order.
func parseAddress(text string) netip.AddrPort {
	host, port, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(host)
	for word := raw; len(word) >= 4; word = word[4:] {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(number))
}

// socketsOf returns the links of a process's sockets, and fails if it has gone or may not be seen.
func socketsOf(procRoot string, pid int) (links []string, err error) {
	const mostDescriptors = 4096
	path := procRoot + "/" + strconv.Itoa(pid) + "/fd/"
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(mostDescriptors)
	for _, name := range names {
		if link, _ := os.Readlink(path + name); strings.HasPrefix(link, "socket:") {
			links = append(links, link)
		}
	}
	return links, nil
}
