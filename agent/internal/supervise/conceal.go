package supervise

import (
	"bytes"
	"os"
	"strings"
	"unsafe"
)

// Conceal overwrites what the kernel shows other processes: secrets that end an argument before the last
// few, and the values of some variables. os.Args changes with it, and the environment that Go holds does not.
func Conceal(secrets []string, lastArguments int, isSecret func(entry string) bool) {
	line := commandLine()
	if line == nil {
		return
	}
	at := 0
	for _, arg := range os.Args[:max(len(os.Args)-lastArguments, 0)] {
		at += len(arg)
		for _, secret := range secrets {
			if arg == secret || strings.HasSuffix(arg, "="+secret) {
				blank(line[at-len(secret) : at])
			}
		}
		at++
	}
	// The environment follows the arguments. Go's copy has its entries in the same order, less any repeats.
	next := unsafe.Add(unsafe.Pointer(unsafe.SliceData(line)), len(line))
	for range os.Environ() {
		length := 0
		for *(*byte)(unsafe.Add(next, length)) != 0 {
			length++
		}
		if entry := unsafe.Slice((*byte)(next), length); isSecret(string(entry)) {
			blank(entry[bytes.IndexByte(entry, '=')+1:])
		}
		next = unsafe.Add(next, length+1)
	}
}

func blank(text []byte) {
	for i := range text {
		text[i] = '*'
	}
}
