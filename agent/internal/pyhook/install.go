package pyhook

import (
	_ "embed"
	"strings"

	"github.com/sandprof/sandprof/agent/internal/hookdir"
	"github.com/sandprof/sandprof/window"
)

const sessionFile = "sandprof_session.py"

var (
	//go:embed sitecustomize.py
	loader string
	//go:embed sandprof_session.py
	session string
)

// Install returns a folder with the hook in it, in the first of some temporary folders that will have it.
func Install(temporary ...string) (folder string, err error) {
	return hookdir.Hook{Title: "Python hook", Prefix: "sandprof-hook", Unfit: ":", Files: []hookdir.File{
		{Name: "sitecustomize.py", Text: loader}, {Name: sessionFile, Text: session},
	}}.Install(temporary...)
}

// HasFrame reports whether a frame is of the hook's own code.
func HasFrame(frame *window.Frame) bool { return strings.HasSuffix(frame.File, "/"+sessionFile) }

// SearchPath returns PYTHONPATH with the hook's folder in front. An empty entry would add the working directory.
func SearchPath(folder, users string) string {
	if users == "" {
		return folder
	}
	return folder + ":" + users
}
