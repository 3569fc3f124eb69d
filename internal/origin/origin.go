// Package origin tells a workload's own code from the code that it uses.
package origin

import "regexp"

var libraryPath = regexp.MustCompile(`^(<frozen |node:|/rustc/|(java|javax|jdk|sun)/|(/usr)?/lib(64)?/)|\.(whl|egg)/|\.so(\.\d+)*$|` +
	`(^|/)((site|dist)-packages|lib(64)?/python\d[\d.]*(t|zip)?|node_modules|pkg/mod|go[\d.-]*/src|\.cargo/registry)/`)

// IsLibrary guesses whether a file came with a runtime, the system or a package manager.
func IsLibrary(path string) bool { return path == "" || libraryPath.MatchString(path) }
