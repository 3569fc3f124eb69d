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
	concealVariables(unsafe.Add(unsafe.Pointer(unsafe.SliceData(line)), len(line)), isSecret)
}

// concealVariables walks the environment, which follows the arguments. Go's copy tells how many entries there are, but
// for empty ones and those that repeat a name. It is safe to look at one more, since the program's path comes after them.
func concealVariables(next unsafe.Pointer, isSecret func(entry string) bool) {
	left, seen := len(os.Environ()), map[string]bool{}
	for {
		length := 0
		for *(*byte)(unsafe.Add(next, length)) != 0 {
			length++
		}
		entry := unsafe.Slice((*byte)(next), length)
		name, value, named := bytes.Cut(entry, []byte("="))
		if repeat := named && seen[string(name)]; !repeat && left == 0 {
			return
		} else if !repeat && length > 0 {
			left--
		}
		if named {
			seen[string(name)] = true
		}
		if isSecret(string(entry)) {
			blank(value)
		}
		next = unsafe.Add(next, length+1)
	}
}

func blank(text []byte) {
	for i := range text {
		text[i] = '*'
	}
}
