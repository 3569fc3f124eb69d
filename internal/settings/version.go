package settings

import (
	"errors"
	"runtime/debug"
)

// ErrVersion is what Parse returns for --version, which the program prints.
var ErrVersion = errors.New("the version was asked for")

// Version returns what --version prints: the version that the linker set, or else the module's.
func Version(linked string) string {
	if linked != "" {
		return linked
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
