package compat

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandprof/sandprof/collector"
	"github.com/sandprof/sandprof/internal/rig"
)

// TestSurfaceOfRoutes asks a collector and an agent for every path that is promised, or is spelt out in their source.
func TestSurfaceOfRoutes(t *testing.T) {
	const promised = listing("routes")
	paths := spelt(t, `"(?:GET |POST )?(/[\w/.-]+)"`, ".go", "collector", "exporters/pull", "internal/routes")
	for _, line := range promised.lines(t) {
		path, _, _ := strings.Cut(strings.Fields(line)[2], "?")
		paths = append(paths, path)
	}
	address := rig.FreeAddress(t)
	agent := rig.New(t, rig.Native).Start(t, "sandprof-agent", "run", "--serve", address, "--token", "secret", "--", "sh", "-c", "sandprof-agent flush; echo serving; cat")
	agent.Await(t, "serving")

	// The refusal of an unknown parameter names the known ones.
	takes := regexp.MustCompile(`this route takes (?:only )?([a-z-]+(?:, [a-z-]+)*)"`)
	var found []string
	for server, url := range map[string]string{"collector": serve(t, collector.Config{}).url, "agent": "http://any:secret@" + address} {
		for _, path := range without(append(paths, "/"), nil) {
			for _, method := range []string{http.MethodGet, http.MethodPost} {
				status, answer := request(t, method, url+path+"?unknown=1", "")
				if status == http.StatusMethodNotAllowed || answer == "404 page not found\n" || strings.HasPrefix(path, "/dashboard/") {
					continue
				}
				route := server + " " + method + " " + path
				found = append(found, route)
				if match := takes.FindStringSubmatch(answer); match != nil {
					for parameter := range strings.SplitSeq(match[1], ", ") {
						found = append(found, route+"?"+parameter)
					}
				}
			}
		}
	}
	promised.check(t, found)
}

// TestSurfaceOfWords keeps the names that only stand in the source as text. Other tests show what they do.
func TestSurfaceOfWords(t *testing.T) {
	var found []string
	for kind, words := range map[string][]string{
		"header":      spelt(t, `"(Sandprof-[\w-]+)"`, ".go", "internal/routes"),
		"metric":      spelt(t, `"(sandprof_\w+)"`, ".go", "collector/internal/publish"),
		"otlp":        spelt(t, `"(sandprof\.[\w.]+)"`, ".go", "exporters/otlp", "collector/internal/publish"),
		"mark verb":   spelt(t, `Verb = "(\w+)"`, ".go", "agent/internal/marks"),
		"mark field":  spelt(t, `case "(\w+)":`, ".go", "agent/internal/marks"),
		"node helper": spelt(t, `(?m)^export \w+ (\w+)`, ".d.ts", "agent/mark/node"),
		"python helper": strings.FieldsFunc(strings.Join(spelt(t, `__all__ = \[([^]]*)\]`, ".py", "agent/mark/python"), ""),
			func(r rune) bool { return strings.ContainsRune("\", \n", r) }),
	} {
		for _, word := range words {
			found = append(found, kind+" "+word)
		}
	}
	listing("words").check(t, found)
}

// spelt returns the first group of each match in the files under some folders, apart from tests.
func spelt(t *testing.T, pattern, suffix string, folders ...string) (words []string) {
	t.Helper()
	compiled := regexp.MustCompile(pattern)
	for _, folder := range folders {
		must(t, filepath.WalkDir(filepath.Join(root, folder), func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, suffix) || strings.HasSuffix(path, "_test.go") {
				return err
			}
			text, err := os.ReadFile(path)
			for _, match := range compiled.FindAllSubmatch(text, -1) {
				words = append(words, string(match[1]))
			}
			return err
		}))
	}
	return words
}
